// The figures of an open row: its scores by task, its confusion matrix and its reliability diagram.

function createShadedCell(fraction, ...children) {
  const style = `background: color-mix(in srgb, var(--accent) ${4 + 36 * fraction}%, var(--card))`;
  return html("td", { style }, children);
}

/** Return a grid of sources by targets, or a list if no two tasks share a source or a target. */
function createTaskScores({ suite, metric }, scoreTexts) {
  const tasks = suite.tasks.map(({ name, source, target }, index) => (
    { name, source: source.join(" + "), target: target.join(" + "), text: scoreTexts[index] }));
  const scoredTasks = tasks.filter((task) => task.text);
  if (!scoredTasks.length) return null;
  const [low, high] = getExtent(scoredTasks.map((task) => metric.sign * task.text));
  const createCell = (task) =>
    (task?.text ? createShadedCell((metric.sign * task.text - low) / (high - low || 1), task.text) : html("td", {}));
  const [sources, targets] = ["source", "target"].map((side) => [...new Set(tasks.map((task) => task[side]))].sort());
  const tasksByDomains = new Map(tasks.map((task) => [`${task.source}\n${task.target}`, task]));
  const isGrid = tasksByDomains.size === tasks.length && Math.max(sources.length, targets.length) < tasks.length;
  const sections = isGrid
    ? createTableSections(["Source ↓ Target →", ...targets], sources.map((source) =>
      [source, targets.map((target) => createCell(tasksByDomains.get(`${source}\n${target}`)))]))
    : createTableSections(["Task", metric.title], tasks.map((task) => [formatTaskName(task.name), createCell(task)]));
  const title = `${metric.title} by task`;
  return html("div", { id: "task-scores" },
    html("h3", {}, title), createScroller(title, html("table", { class: "heatmap" }, sections)));
}

function createConfusionMatrix({ state }, matrices) {
  const matrix = matrices.find(({ task }) => task === state.task) ?? matrices[0];
  if (!matrix) return html("p", { class: "note" }, "For this many classes, use cdsc-bench confusion.");
  const rows = matrix.counts.map((counts, index) => {
    const total = counts.reduce((sum, count) => sum + count) || 1;
    return [matrix.classes[index], counts.map((count) => createShadedCell(count / total, count.toLocaleString("en")))];
  });
  return [
    html("select", { id: "task", "aria-label": "Task", oninput: ({ target }) => updateState({ task: target.value }) },
      matrices.map(({ task }) => new Option(formatTaskName(task), task, false, task === matrix.task))),
    createScroller("Confusion matrix",
      html("table", { class: "heatmap" }, createTableSections(["True ↓ Predicted →", ...matrix.classes], rows))),
    html("p", { class: "note" }, `The number of documents${matrix.seeds > 1 ? `, summed over ${matrix.seeds} seeds` : ""}.`),
  ];
}

/** Append the figures of `row` to `container`, which must be in the document. */
function drawDiagnostics(container, view, row) {
  const { suite, tests } = view;
  const diagnosticsByRow = getDetails(suite, "diagnostics", drawPage);
  if (!(tests && diagnosticsByRow)) return;
  container.append(createTaskScores(view, tests.taskScores[row.index]) ?? "");
  if (row.origin === "published") return;
  if (!diagnosticsByRow[row.index]) {
    container.append(html("p", { class: "note" },
      `This page has confusion matrices and reliability diagrams for the ${suite.testedCount} best entries. `,
      "For the others, use cdsc-bench confusion and cdsc-bench reliability."));
    return;
  }
  const { matrices, reliability } = diagnosticsByRow[row.index];
  const chart = html("div", { class: "chart" });
  container.append(
    html("div", { id: "confusion" }, html("h3", {}, "Confusion matrix"), createConfusionMatrix(view, matrices)),
    html("div", { id: "reliability" }, html("h3", {}, "Reliability diagram"),
      reliability && [createColorKey(reliability.colors), chart],
      html("p", { class: "note" }, reliability?.summary ?? "This entry has no stored probabilities.")));
  if (reliability) drawPanel(chart, reliability.panel, reliability.colors);
}
