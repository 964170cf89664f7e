// The comparison of two rows: the verdict, and each task's difference, interval and p-value.

const VERDICTS = { 1: "is significantly better than", 0: "is not significantly different from", "-1": "is significantly worse than" };
const OUTCOME_LABELS = { 1: "A wins", 0: "tie", "-1": "B wins" };

function createIntervalPlot(test, scale) {
  const [low, value, high, zero] = [test.low, test.difference, test.high, 0].map((item) => `${scale(Number(item))}%`);
  return svg("svg", { class: "interval", "aria-hidden": true },
    svg("line", { class: "zero", x1: zero, x2: zero, y1: 0, y2: "100%" }),
    svg("line", { x1: low, x2: high, y1: "50%", y2: "50%" }),
    svg("circle", { cx: value, cy: "50%", r: 3 }));
}

function drawTestedPair({ metric, a, b }, { tasks, mean, seeds, caveats }) {
  const countOutcome = (outcome) => tasks.filter((test) => test.outcome === outcome).length;
  setChildren("verdict",
    html("b", {}, `${a.title} ${VERDICTS[mean.outcome]} ${b.title}`),
    ` in ${metric.phrase}: ${mean.difference} (95% interval ${mean.low} to ${mean.high}), `,
    `p ${mean.p.startsWith("<") ? "" : "= "}${mean.p}.`.replaceAll(" ", "\u00a0"),
    ` Wins ${countOutcome(1)}, ties ${countOutcome(0)}, losses ${countOutcome(-1)}.`);
  const tests = [...tasks, { name: metric.aggregateHeading, ...mean }];
  const { domain } = createLinearAxis([0, ...tests.flatMap((test) => [Number(test.low), Number(test.high)])]);
  const scale = createScale({ domain }, 0, 100);
  const createCells = (test) => {
    const outcomeClass = OUTCOME_CLASSES[test.outcome] ?? "tie";
    return [
      formatTaskName(test.name),
      html("td", { class: outcomeClass }, test.difference),
      [`${test.low} to ${test.high}`, test.p].map((text) => html("td", {}, text)),
      html("td", { class: outcomeClass }, OUTCOME_LABELS[test.outcome]),
      [test.a, test.b].map((text) => html("td", {}, text)),
      html("td", { class: `plot ${outcomeClass}` }, createIntervalPlot(test, scale)),
    ];
  };
  setChildren("differences",
    createTableSections(["Task", "A − B", "95% interval", "p", "Result", "A", "B", "Interval around zero"], tests.map(createCells)));
  setChildren("comparison-notes", compact([
    `A paired test on documents${seeds > 1 ? ` and ${seeds} seeds` : ""}, as in cdsc-bench compare.`,
    "A tie is a task with p of 0.05 or more, after Holm's correction over the tasks. The intervals are not corrected.",
    caveats,
    [a, b].map((row) => row.stale && `The code, a library or an input file of ${row.title} has changed since it ran.`),
  ]).join(" "));
}

function explainMissingTest({ suite, metric, a, b }) {
  if (a === b) return "A and B are the same entry.";
  if ([a, b].some((row) => row.origin === "published")) return "A published result has no predictions to test.";
  const unscoredRow = [a, b].find((row) => row.score === null);
  if (unscoredRow) return `${unscoredRow.title} has no ${metric.phrase}. ${metric.notes.join(" ")}`;
  if (!suite.testedCount) return "The suite's label index is missing.";
  if (metric.hasTests && Math.max(a.index, b.index) < suite.testedCount) return "The entries have no results in common.";
  const hasUntestedRows = suite.rows.filter((row) => row.origin === "measured").length > suite.testedCount;
  return [
    `On this suite, the page tests ${hasUntestedRows ? `only its ${suite.testedCount} best entries` : "every pair"}, `,
    `in ${suite.metrics[0].phrase} only. To test this pair: `,
    createCommand(`cdsc-bench compare ${suite.arguments} --metric ${metric.argument} -- ${a.argument} ${b.argument}`),
  ];
}

function drawUntestedPair(view) {
  setChildren("verdict", html("b", {}, "Not tested."), " ", explainMissingTest(view));
  const rows = computePlainDifferences(view, view.a, view.b).map((item) =>
    [formatTaskName(item.name), [item.difference, "not tested", item.a, item.b].map((text) => html("td", {}, text))]);
  setChildren("differences", rows.length && createTableSections(["Task", "A − B", "Result", "A", "B"], rows));
  setChildren("comparison-notes", rows.length && "Without a test, these differences may or may not be significant.");
}

function drawComparison(view) {
  const { a, b, tests } = view;
  if (!(b && tests)) {
    setChildren("verdict", b ? "Loading…" : "There are no entries to compare.");
    for (const id of ["differences", "comparison-notes"]) setChildren(id);
    return;
  }
  const test = findPairTest(view, a, b);
  if (test) drawTestedPair(view, test);
  else drawUntestedPair(view);
}
