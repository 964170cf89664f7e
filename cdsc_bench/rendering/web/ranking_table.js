// The ranking of one suite, with its legend. Headings, cells and their meaning come from Python.

function createEntryCell({ state, visibleRows, openRow }, row) {
  const isOpen = row === openRow;
  // The entries share one tab stop, and the arrow keys move between them.
  const isTabStop = row === (visibleRows.includes(openRow) ? openRow : visibleRows[0]);
  return [
    html("button", {
      id: `entry-${row.index}`,
      class: "entry",
      tabindex: isTabStop ? 0 : -1,
      "aria-expanded": isOpen,
      onclick: () => writeState({ ...state, open: isOpen ? "" : row.id, task: "" }),
    }, row.title),
    row.status && html("span", { class: "tag" }, row.status, row.protocolDiffers && " †"),
    row.citation && html("small", { class: "citation", title: row.citation }, row.citation.split(",")[0]),
  ];
}

function createGainCell(row, text) {
  if (!text) return null;
  if (row.gainOutcome === null) return [text, html("small", { class: "untested" }, "untested")];
  return html("span", { class: `gain ${OUTCOME_CLASSES[row.gainOutcome] ?? ""}` },
    text, html("span", { class: "mark" }, row.gainOutcome && "*"));
}

function createRankingCell(view, row, column) {
  const text = column.cells[row.position];
  const attributes = { class: column.align, "data-column": column.key };
  switch (column.key) {
    case "entry":
      return html("th", { ...attributes, scope: "row" }, createEntryCell(view, row));
    case view.metric.name: {
      const margin = text.slice(row.scoreText.length).trim();
      return html("td", attributes, html("b", {}, row.scoreText), " ", html("small", { class: "margin" }, margin));
    }
    case "gain":
      return html("td", attributes, createGainCell(row, text));
    case "time":
      return html("td", { ...attributes, title: row.hardware || null }, text);
    case "uses":
      return html("td", attributes, text && html("abbr", { title: row.facts.Uses }, text));
    default:
      return html("td", attributes, text);
  }
}

function createRankingHeading({ suite, sort }, column) {
  const isSorted = column === sort.column;
  const reversedOrder = sort.order === "ascending" ? "descending" : "ascending";
  const order = isSorted ? reversedOrder : getDefaultOrder(suite, column);
  return html("th", { class: column.align, scope: "col", "aria-sort": isSorted ? sort.order : null },
    html("button", { id: `sort-${column.key}`, title: column.description, onclick: () => updateState({ sort: column.key, order }) },
      column.heading));
}

function listLegendTerms({ suite, metric, rows }) {
  const hasUntestedGain = rows.some((row) => row.gainOutcome === null && findColumn(metric, "gain")?.cells[row.position]);
  const pageNotes = {
    rank: metric.notes,
    entry: [
      "Select an entry for its details. The arrow keys move between entries.",
      suite.record && "published: a paper's figure, which is not measured here and has no rank.",
      suite.rows.some((row) => row.protocolDiffers) && "†: the paper's protocol differs.",
    ],
    gain: [
      "* and colour: significant in the paired test (5%).",
      hasUntestedGain && "untested: this page has no test of that gain.",
    ],
  };
  return metric.columns.map(({ key, heading, description, legend }) => {
    const definition = !["rank", "entry"].includes(key) && `${description[0].toUpperCase()}${description.slice(1)}.`;
    return [heading, compact([definition, legend, pageNotes[key]]).map((note) => html("span", {}, note))];
  });
}

function describeRankingStatus({ suite, visibleRows, drawnRows, rowLimit }) {
  if (drawnRows.length < visibleRows.length) {
    return [
      `${drawnRows.length} of ${formatCount(visibleRows.length, "row")}. `,
      html("button", { id: "more-rows", class: "action", onclick: () => updateState({ rows: rowLimit + ROWS_PER_PAGE }) }, "Show more"),
    ];
  }
  if (!suite.rows.some((row) => row.origin === "measured")) {
    return ["No entry is measured on this suite yet. ", createCommand(`cdsc-bench run ${suite.arguments}`)];
  }
  return visibleRows.length ? null : "No entry matches the search and the filters.";
}

function drawRankingTable(view) {
  const { metric: { columns }, drawnRows, openRow } = view;
  const createRows = (row) => [
    html("tr", { class: row.rank === 1 ? "leader" : row.origin }, columns.map((column) => createRankingCell(view, row, column))),
    row === openRow && html("tr", { class: "open" }, html("td", { colspan: columns.length }, createEntryDetails(row))),
  ];
  setChildren("ranking-table",
    html("thead", {}, html("tr", {}, columns.map((column) => createRankingHeading(view, column)))),
    html("tbody", {}, drawnRows.map(createRows)));
  setChildren("ranking-status", describeRankingStatus(view));
  setChildren("legend-terms", createDefinitions(listLegendTerms(view)));
  if (drawnRows.includes(openRow)) drawDiagnostics(getElement("diagnostics"), view, openRow);
}

function moveEntryFocus(event) {
  if (!event.target.matches(".entry")) return;
  const buttons = [...document.querySelectorAll(".entry")];
  const index = buttons.indexOf(event.target);
  const next = buttons[{ ArrowDown: index + 1, ArrowUp: index - 1, Home: 0, End: buttons.length - 1 }[event.key]];
  if (!next) return;
  event.preventDefault();
  for (const button of buttons) button.tabIndex = button === next ? 0 : -1;
  next.focus();
}

/** Return all rows that match the filters, in the form that table_export.js takes. */
function getVisibleTable({ suite, metric, visibleRows }) {
  const selectVisible = (items) => visibleRows.map((row) => items[row.position]);
  return {
    title: `${suite.name}: ${suite.subtitle}`,
    notes: [...metric.columns.flatMap((column) => column.notes), ...metric.notes],
    columns: metric.columns.map((column) => ({
      ...column,
      cells: selectVisible(column.cells),
      values: selectVisible(column.values),
      margins: column.key === metric.name && selectVisible(metric.margins),
    })),
  };
}
