// Resolves the URL's state against one suite, and draws its controls and results from the outcome.

const FILTER_IDS = ["target", "model", "origin"];
const ROWS_PER_PAGE = 100;

function drawSuiteHeader(suite) {
  document.title = `${suite.id} · cdsc-bench leaderboard`;
  setChildren("heading", suite.name, " ", html("small", {}, suite.subtitle));
  setChildren("about", suite.description, suite.citation && [" ", html("cite", {}, `Data: ${suite.citation}.`)]);
  setChildren("record", suite.record?.sentence);
  setChildren("metric", suite.metrics.map(({ title, name }) => new Option(title, name)));
  const models = new Map(suite.rows.filter((row) => row.pretrained).map((row) => [row.pretrained, row.pretrainedTitle]));
  setChildren("model", new Option("Either", ""), new Option("None", "none"), new Option("Any", "any"),
    [...models].map(([model, title]) => new Option(title, model)));
  for (const id of ["a", "b"]) setChildren(id, suite.rows.map((row) => new Option(formatRowTitle(row), row.id)));
}

/** Return the view that `state` describes. An unknown value gets its default, and is reported. */
function resolveView(suite, state) {
  const problems = [];
  const findItem = (parameter, items, getId, noun) => {
    const item = items.find((candidate) => getId(candidate) === state[parameter]);
    if (state[parameter] && !item) problems.push(`${suite.name} has no ${noun} “${state[parameter]}”.`);
    return item;
  };
  const metric = findItem("metric", suite.metrics, ({ name }) => name, "metric") ?? suite.metrics[0];
  const rows = listRankedRows(suite, metric);
  const findRow = (parameter) => findItem(parameter, rows, ({ id }) => id, "entry");
  const filters = { search: state.search ?? "" };
  for (const id of FILTER_IDS) {
    filters[id] = findItem(id, [...getElement(id).options], ({ value }) => value, `${id} filter`)?.value ?? "";
  }
  const column = findColumn(metric, state.sort) ?? findColumn(metric, "rank");
  const hasOrder = column.key === state.sort && ["ascending", "descending"].includes(state.order);
  const sort = { column, order: hasOrder ? state.order : getDefaultOrder(suite, column) };
  const measuredFirst = [...rows.filter((row) => row.origin === "measured"), ...rows];
  const a = findRow("a") ?? measuredFirst[0];
  const b = findRow("b") ?? measuredFirst.find((row) => row !== a) ?? a;
  const visibleRows = sortRows(filterRows(rows, filters), sort);
  const tests = getDetails(suite, `tests/${metric.name}`, drawPage);
  const openRow = findRow("open");
  const rowLimit = Math.max(Number(state.rows) || 0, ROWS_PER_PAGE);
  const drawnRows = visibleRows.filter((row, index) => index < rowLimit || row === openRow);
  return { suite, state, metric, rows, filters, sort, visibleRows, drawnRows, rowLimit, a, b, openRow, tests, problems };
}

function drawSuiteView(view) {
  const values = { ...view.filters, metric: view.metric.name, a: view.a?.id, b: view.b?.id };
  for (const [id, value] of Object.entries(values)) {
    if (getElement(id).value !== value) getElement(id).value = value;
  }
  drawRankingTable(view);
  drawCostChart(view);
  drawComparison(view);
  drawStudies(view.suite);
}

function bindSuiteControls(getView) {
  for (const id of ["metric", ...FILTER_IDS]) {
    getElement(id).oninput = ({ target }) => updateState({ [id]: target.value });
  }
  // One search is one history item, however many characters it has.
  getElement("search").oninput = ({ target }) =>
    updateState({ search: target.value }, { replace: Boolean(readState().search && target.value) });
  for (const id of ["a", "b"]) {
    getElement(id).oninput = () => updateState({ a: getElement("a").value, b: getElement("b").value });
  }
  getElement("filters").onsubmit = (event) => event.preventDefault();
  getElement("ranking-table").onkeydown = moveEntryFocus;
  getElement("legend").open = matchMedia("(min-width: 1100px)").matches;
  setChildren("ranking-export", createExportButtons(() => getVisibleTable(getView())));
}
