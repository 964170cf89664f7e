// The landing view: the ranking across suites, and the suites and methods with their descriptions.

function drawOverallTable() {
  if (!overallTable) {
    setChildren("overall-notes", "A ranking across suites needs two suites with two ranked entries each.");
    return;
  }
  const { title, columns, notes } = overallTable;
  const createHeading = ({ heading, align }, columnIndex) => html("th", { class: align, scope: "col" },
    columnIndex >= overallTable.firstSuiteColumn ? html("a", { href: formatHash({ path: suites.find(({ name }) => name === heading).id }) }, heading) : heading);
  const createRow = (methodName, index) => html("tr", { class: columns[0].cells[index] === "1" ? "leader" : null },
    columns.map(({ cells, align }, columnIndex) => {
      if (columnIndex !== 1) return html("td", { class: align }, cells[index]);
      const href = formatHash({ path: OVERVIEW_PATH, method: methodName });
      return html("th", { class: align, scope: "row" }, findMethod(methodName) ? html("a", { href }, cells[index]) : cells[index]);
    }));
  setChildren("overall-table",
    html("thead", {}, html("tr", {}, columns.map(createHeading))),
    html("tbody", {}, overallTable.methods.map(createRow)));
  setChildren("overall-notes", `${title}. `, notes.join(" "));
  setChildren("overall-export", createExportButtons(() => overallTable));
}

function createSuiteCard(suite) {
  const [metric] = suite.metrics;
  const leader = listRankedRows(suite, metric).find((row) => row.rank === 1);
  const entryCount = suite.rows.filter((row) => row.origin === "measured").length;
  return html("li", { class: "card" },
    html("h3", {}, html("a", { href: formatHash({ path: suite.id }) }, suite.id)),
    html("p", {}, suite.description),
    html("p", { class: "note" },
      `${suite.subtitle}, ${entryCount ? formatCount(entryCount, "entry", "entries") : "no entries yet"}.`,
      leader && [" Leader: ", html("b", {}, leader.title), `, with ${metric.phrase} ${leader.scoreText}.`]));
}

function createMethodCard(method) {
  const links = compact(suites.map((suite) => {
    const row = suite.rows.find((candidate) => candidate.method === method.name);
    return row && html("a", { href: formatHash({ path: suite.id, open: row.id }) }, suite.id);
  }));
  return html("li", { id: `method-${method.name}`, class: "card", tabindex: -1 },
    html("h3", {}, method.title || method.name, " ", method.title && html("code", {}, method.name)),
    html("p", {}, method.description, " ", method.citation && html("cite", {}, `(${method.citation})`)),
    html("p", { class: "note links" }, "Results: ", links));
}

function drawOverview() {
  document.title = "Cross-domain text classification leaderboard · cdsc-bench";
  setChildren("heading", "Cross-domain text classification");
  if (getElement("suite-list").children.length) return;
  drawOverallTable();
  setChildren("suite-list", suites.map(createSuiteCard));
  setChildren("method-list", methods.map(createMethodCard));
}
