// The score of each visible entry against its time, with the Pareto frontier and the record.

const MIN_PLOTTED_SECONDS = 0.01;
const MARKER_PATHS = [
  "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0",
  "M-4.5-4.5h9v9h-9Z",
  "M0-6 6 5H-6Z",
  "M0-6 6 0 0 6-6 0Z",
];

/** Return the ranked `rows` than which no other is both as fast and better, fastest first. */
function findParetoFrontier(rows, sign) {
  const frontier = [];
  for (const row of rows.filter(({ rank }) => rank).sort((a, b) => a.seconds - b.seconds || a.rank - b.rank)) {
    if (!frontier.length || sign * row.score > sign * frontier.at(-1).score) frontier.push(row);
  }
  return frontier;
}

/** Return the boxes of the horizontal and vertical segments that join the frontier's `points`. */
function listFrontierBoxes(points, area) {
  return points.flatMap(({ x, y }, index) => {
    const next = points[index + 1] ?? { x: area.right, y };
    const [top, bottom] = getExtent([y, next.y]);
    return [{ left: x, right: next.x, top: y - 1, bottom: y + 1 }, { left: next.x - 1, right: next.x + 1, top, bottom }];
  });
}

/** Return a logarithmic axis with at least two ticks, in the units of the Time column. */
function createTimeAxis(seconds) {
  const [low, high] = getExtent(seconds);
  const padding = Math.max(2, Math.sqrt(120 / (high / low)));
  const domain = [low / padding, high * padding];
  const ticks = constants.timeTicks.filter(([value]) => domain[0] <= value && value <= domain[1]);
  return { domain, ticks, isLogarithmic: true, label: "Time for all tasks, one seed (log scale)" };
}

function createHardwareMarker(hardwareIndex, isFilled) {
  const color = constants.colors[hardwareIndex % constants.colors.length];
  const d = MARKER_PATHS[hardwareIndex % MARKER_PATHS.length];
  return svg("path", { d, stroke: color, "stroke-width": 1.5, fill: isFilled ? color : "transparent" });
}

function createPointLabel({ point, box, anchor, connector }) {
  return [
    connector.length && svg("line", { class: "connector", x1: point.x, y1: point.y, x2: anchor.x, y2: anchor.y }),
    svg("text", { class: point.isOnFrontier ? "label optimal" : "label", x: box.left + 2, y: box.bottom - 4 }, point.label),
  ];
}

function createCostPoint({ row, x, y, isOnFrontier }, marker, marginPixels) {
  const description = `${row.title}: ${row.scoreText} in ${row.time} on ${row.hardware || "unknown hardware"}`;
  const showDescription = () => setChildren("cost-point", description);
  const attributes = { transform: `translate(${x} ${y})`, onpointerenter: showDescription };
  return svg("g", { class: isOnFrontier ? "point optimal" : "point", ...attributes },
    svg("title", {}, description),
    svg("line", { class: "connector", y1: -marginPixels, y2: marginPixels }),
    svg("circle", { r: 9, fill: "transparent" }),
    marker);
}

function drawCostChart({ suite, metric, visibleRows }) {
  setChildren("cost-heading", `${metric.title} against cost`);
  const rows = visibleRows.filter((row) => row.isCostComparable && row.score !== null);
  if (!rows.length) {
    for (const id of ["cost-key", "cost-chart", "cost-point"]) setChildren(id);
    setChildren("cost-summary", "Nothing to plot: no entry in the selection has both a time and a score.");
    return;
  }
  const record = metric.name === "accuracy" ? suite.record : null;
  const frontier = findParetoFrontier(rows, metric.sign);
  const getSeconds = (row) => Math.max(row.seconds, MIN_PLOTTED_SECONDS);
  const scores = [...rows.map((row) => row.score), ...(record ? [record.accuracy] : [])];
  const { root, x, y, area } = createChartFrame({
    width: getElement("cost-chart").clientWidth,
    height: rows.length > 12 ? 520 : 360,
    xAxis: createTimeAxis(rows.map(getSeconds)),
    yAxis: createLinearAxis(scores.map((score) => score * metric.scale), metric.axisLabel),
    description: `${metric.title} against time. The text below lists the Pareto frontier.`,
  });
  const getY = (score) => y(score * metric.scale);
  const points = [...new Set([...frontier, ...rows])].map((row) => (
    { row, x: x(getSeconds(row)), y: getY(row.score), label: row.title, isOnFrontier: frontier.includes(row) }));
  const steps = points.slice(0, frontier.length).map((point, index) =>
    (index ? `H${point.x}V${point.y}` : `M${point.x} ${point.y}`));
  const recordY = record && getY(record.accuracy);
  const labels = layOutLabels(points, area, compact([
    record && { ...area, top: recordY - 1, bottom: recordY + 1 },
    listFrontierBoxes(points.slice(0, frontier.length), area),
  ]));
  const hardware = [...new Set(suite.rows.filter((row) => row.isCostComparable).map((row) => row.hardware))];
  const getMarginPixels = ({ row, y: pointY }) =>
    Math.min(pointY - getY(row.score + (row.margin ?? 0)), pointY - area.top, area.bottom - pointY);
  root.append(...compact([
    record && svg("path", { class: "record", d: `M${area.left} ${recordY}H${area.right}` }),
    frontier.length && svg("path", { class: "frontier", d: `${steps.join("")}H${area.right}` }),
    labels.map(createPointLabel),
    points.map((point) => createCostPoint(
      point, createHardwareMarker(hardware.indexOf(point.row.hardware), point.isOnFrontier), getMarginPixels(point))),
  ]));
  setChildren("cost-chart", root);

  const recordRow = record && suite.rows.find((row) => row.id === record.id);
  setChildren("cost-key",
    hardware.map((name, index) => rows.some((row) => row.hardware === name)
      && createKeyItem(createHardwareMarker(index, false), `Timed on ${name || "unknown hardware"}`)),
    frontier.length && createKeyItem(svg("path", { class: "frontier", d: "M-10 0H10" }), "Pareto frontier (filled points)"),
    record && createKeyItem(svg("path", { class: "record", d: "M-10 0H10" }),
      `Published record: ${recordRow.title}, ${(record.accuracy * metric.scale).toFixed(2)}`));
  const unlabelledCount = points.length - labels.length;
  setChildren("cost-point", "Select a point for its time and hardware.",
    unlabelledCount && ` There is no room for ${formatCount(unlabelledCount, "label")}.`);
  setChildren("cost-summary",
    frontier.length && `On the frontier, no other entry is both faster and better: ${
      frontier.map((row) => `${row.title} (${row.scoreText}, ${row.time})`).join("; ")}.`,
    new Set(rows.map((row) => row.hardware)).size > 1 && " Times from different hardware are not directly comparable.");
}
