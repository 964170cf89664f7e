// The embedded data. Each suite's tests and diagnostics are decompressed on first use.

const readJson = (id) => JSON.parse(getElement(id).textContent);
const { suites, methods, studies: studiesBySuite, overallTable, opensOnOverview } = readJson("data");
const constants = readJson("constants");
const compressedDetails = readJson("details");
const decodedDetails = new Map();

/** Add a suffix to repeated ids, which the redaction of local paths can cause. */
function deduplicateIds(items) {
  const ids = new Set();
  for (const [index, item] of items.entries()) {
    if (ids.has(item.id)) item.id += `~${index}`;
    ids.add(item.id);
  }
}

deduplicateIds(suites);
for (const suite of suites) deduplicateIds(suite.rows);

async function decompressJson(base64) {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

/** Return the details `name` of `suite`, or null until they are decoded, and then call `onLoad`. */
function getDetails(suite, name, onLoad) {
  const suiteIndex = suites.indexOf(suite);
  const key = `${suiteIndex}/${name}`;
  if (!decodedDetails.has(key)) {
    decodedDetails.set(key, null);
    decompressJson(compressedDetails[suiteIndex][name]).then((value) => {
      decodedDetails.set(key, value);
      onLoad();
    });
  }
  return decodedDetails.get(key);
}

const findMethod = (name) => methods.find((method) => method.name === name);
const findColumn = (metric, key) => metric.columns.find((column) => column.key === key);

/** Return the rows of `suite` in the order of `metric`. `position` indexes the metric's columns. */
function listRankedRows(suite, metric) {
  const [ranks, scores] = [findColumn(metric, "rank"), findColumn(metric, metric.name)];
  return metric.rowIndices.map((index, position) => ({
    ...suite.rows[index],
    index,
    position,
    rank: ranks.values[position],
    score: scores.values[position],
    scoreText: scores.cells[position].split(" ±")[0],
    margin: metric.margins[position],
    gainOutcome: metric.gainOutcomes[position],
  }));
}
