// Draws a `Panel` of rendering/panels.py, as studies and reliability diagrams define them.

const DASH_PATTERNS = { dashed: "6 4", level: "2 4" };
const STAR_PATH = "M0-8 2-2.5 8-2.5 3.2 1.2 5 7 0 3.5-5 7-3.2 1.2-8-2.5-2-2.5Z";

function listSeriesPoints({ x, y, margins, lower_errors: lowerErrors, upper_errors: upperErrors }) {
  return y
    .map((value, index) => ({
      x: x[index],
      y: value,
      low: value - (lowerErrors[index] ?? margins[index] ?? 0),
      high: value + (upperErrors[index] ?? margins[index] ?? 0),
    }))
    .filter((point) => point.y !== null && point.x !== null);
}

function createPanelXAxis({ series, x_label: label, log_ticks: logTicks, tick_labels: tickLabels }) {
  const values = series.flatMap(({ x }) => x).filter((value) => value !== null);
  if (logTicks.length) {
    const [low, high] = getExtent([...values, ...logTicks].filter((value) => value > 0));
    const ticks = logTicks.map((value) => [value, String(value)]);
    return { domain: [low / 1.2, high * 1.2], ticks, label, isLogarithmic: true };
  }
  if (tickLabels.length) return { domain: [-0.5, tickLabels.length - 0.5], ticks: [...tickLabels.entries()], label };
  const axis = createLinearAxis(values, label);
  return values.length ? axis : { ...axis, ticks: [] };
}

function createSeries(series, color, { x, y, area }) {
  const { style, label } = series;
  const points = listSeriesPoints(series);
  const vertices = style === "level"
    ? points.flatMap((point) => [[area.left, y(point.y)], [area.right, y(point.y)]])
    : points.map((point) => [x(point.x), y(point.y)]);
  const createMarker = (point) => svg("g", { transform: `translate(${x(point.x)} ${y(point.y)})` },
    svg("title", {}, `${label}: ${point.y.toFixed(2)}`),
    svg("line", { y1: y(point.low) - y(point.y), y2: y(point.high) - y(point.y), opacity: 0.5 }),
    style === "star" ? svg("path", { class: "point", d: STAR_PATH }) : svg("circle", { class: "point", r: 3 }));
  const hasLine = style === "line" || style in DASH_PATTERNS;
  return svg("g", { stroke: color, fill: color, "stroke-width": 1.5 },
    hasLine && svg("polyline", { points: vertices.join(" "), fill: "none", "stroke-dasharray": DASH_PATTERNS[style] }),
    !(style in DASH_PATTERNS) && points.map(createMarker));
}

/** Draw `panel` at the width of `container`, which must be in the document. */
function drawPanel(container, panel, colors) {
  const yValues = panel.series.flatMap(listSeriesPoints).flatMap(({ low, high }) => [low, high]);
  const frame = createChartFrame({
    width: container.clientWidth,
    height: 300,
    xAxis: createPanelXAxis(panel),
    yAxis: createLinearAxis(yValues, panel.y_label),
    description: `${panel.y_label} against ${panel.x_label}`,
  });
  frame.root.append(...panel.series.map((series) => createSeries(series, colors[series.label], frame)));
  container.replaceChildren(frame.root);
}

function createColorKey(colors) {
  return html("p", { class: "key" },
    Object.entries(colors).map(([label, color]) => createKeyItem(svg("circle", { r: 5, fill: color }), label)));
}
