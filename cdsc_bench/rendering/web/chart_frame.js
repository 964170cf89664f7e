// The axes and the grid of an SVG chart. An axis is `{ domain, ticks, label, isLogarithmic }`.

const CHART_MARGIN = { top: 12, right: 18, bottom: 44, left: 56 };
const CHART_FONT = "12px system-ui, sans-serif";
const textContext = document.createElement("canvas").getContext("2d");

function measureText(text) {
  textContext.font = CHART_FONT;
  return textContext.measureText(text).width;
}

function getExtent(values) {
  return values.reduce(([low, high], value) => [Math.min(low, value), Math.max(high, value)], [Infinity, -Infinity]);
}

/** Return an axis that covers `values` with some padding, with ticks at multiples of 1, 2 or 5. */
function createLinearAxis(values, label) {
  const [low, high] = values.length ? getExtent(values) : [0, 1];
  const padding = 0.07 * (high - low || Math.abs(high) || 1);
  const domain = [low - padding, high + padding];
  const minimumStep = (domain[1] - domain[0]) / 7;
  const magnitude = 10 ** Math.floor(Math.log10(minimumStep));
  const step = magnitude * [1, 2, 5, 10].find((factor) => factor * magnitude >= minimumStep);
  const ticks = [];
  for (let index = Math.ceil(domain[0] / step); index * step <= domain[1]; index++) {
    ticks.push([index * step, String(Number((index * step).toPrecision(10)))]);
  }
  return { domain, ticks, label };
}

function createScale({ domain, isLogarithmic }, start, end) {
  const transform = isLogarithmic ? Math.log : Number;
  const [low, high] = domain.map((value) => transform(value));
  return (value) => start + ((end - start) * (transform(value) - low)) / (high - low);
}

/** Drop each tick label that would overlap the previous one. */
function thinTicks(ticks, scale) {
  let previousEnd = -Infinity;
  return ticks.filter(([value, text]) => {
    const halfWidth = measureText(text) / 2;
    if (scale(value) - halfWidth < previousEnd + 6) return false;
    previousEnd = scale(value) + halfWidth;
    return true;
  });
}

/** Return the <svg> element, the scales `x` and `y`, and the plotting `area` in pixels. */
function createChartFrame({ width, height, xAxis, yAxis, description }) {
  const { top, left } = CHART_MARGIN;
  const area = { top, left, right: width - CHART_MARGIN.right, bottom: height - CHART_MARGIN.bottom };
  const x = createScale(xAxis, area.left, area.right);
  const y = createScale(yAxis, area.bottom, area.top);
  const root = svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": description },
    thinTicks(xAxis.ticks, x).map(([value, text]) => [
      svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: area.bottom }),
      svg("text", { class: "tick x", x: x(value), y: area.bottom + 17, "text-anchor": "middle" }, text),
    ]),
    yAxis.ticks.map(([value, text]) => [
      svg("line", { class: "grid", x1: left, x2: area.right, y1: y(value), y2: y(value) }),
      svg("text", { class: "tick", x: left - 7, y: y(value) + 4, "text-anchor": "end" }, text),
    ]),
    svg("text", { x: (left + area.right) / 2, y: height - 6, "text-anchor": "middle" }, xAxis.label),
    svg("text", { transform: `translate(12 ${(top + area.bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yAxis.label));
  root.style.font = CHART_FONT;
  return { root, x, y, area };
}

function createKeyItem(symbol, label) {
  return html("span", {}, svg("svg", { viewBox: "-10 -7 20 14", "aria-hidden": true }, symbol), label);
}
