// One section per study, with its panels and then its tables.

function createStudyTable({ title, columns, notes }) {
  const createRow = (tag, getText) =>
    html("tr", {}, columns.map((column) => html(tag, { class: column.align }, getText(column))));
  return [
    html("h3", {}, title),
    columns.length && createScroller(title, html("table", {},
      html("thead", {}, createRow("th", (column) => column.heading)),
      html("tbody", {}, columns[0].cells.map((_, index) => createRow("td", (column) => column.cells[index]))))),
    html("p", { class: "note" }, notes.join(" ")),
  ];
}

function drawStudies(suite) {
  const studies = studiesBySuite[suites.indexOf(suite)];
  getElement("studies-link").hidden = !studies.length;
  setChildren("studies");
  for (const { name, subtitle, colors, panels, tables } of studies) {
    const charts = panels.map(() => html("div", { class: "chart" }));
    getElement("studies").append(html("section", { class: "card study" },
      html("h2", {}, `Study: ${name} `, html("small", {}, subtitle)),
      createColorKey(colors),
      html("div", { class: "panels" }, panels.map(({ title }, index) => html("div", {}, title && html("h3", {}, title), charts[index]))),
      tables.map(createStudyTable)));
    for (const [index, panel] of panels.entries()) drawPanel(charts[index], panel, colors);
  }
}
