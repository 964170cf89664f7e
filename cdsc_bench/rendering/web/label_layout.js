// Positions the labels of points greedily, so that none covers another label or a point.

const LABEL_HEIGHT = 16;
const POINT_RADIUS = 6;
const LABEL_DISTANCES = [9, 22, 38, 56];
const LABEL_DIRECTIONS = [[1, 0], [-1, 0], [0, -1], [0, 1], [0.7, -0.7], [-0.7, -0.7], [0.7, 0.7], [-0.7, 0.7]];
const MAX_LABEL_COUNT = 60;

const doBoxesOverlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const doesBoxContain = (outer, box) =>
  outer.left <= box.left && box.right <= outer.right && outer.top <= box.top && box.bottom <= outer.bottom;
const createSquare = (x, y, radius) => ({ left: x - radius, right: x + radius, top: y - radius, bottom: y + radius });

function* generateLabelCandidates({ x, y, label }, area) {
  const width = measureText(label) + 4;
  for (const distance of LABEL_DISTANCES) {
    for (const [dx, dy] of LABEL_DIRECTIONS) {
      const anchor = { x: x + dx * distance, y: y + dy * distance };
      let left = anchor.x + ((Math.sign(dx) - 1) * width) / 2;
      // A label above or below its point can shift sideways to fit in the area.
      if (dx === 0) left = Math.max(area.left, Math.min(left, area.right - width));
      const top = anchor.y + ((Math.sign(dy) - 1) * LABEL_HEIGHT) / 2;
      // Small squares along the line that joins a distant label to its point.
      const connector = [];
      for (let offset = LABEL_DISTANCES[0] + 2; offset < distance; offset += 4) {
        connector.push(createSquare(x + dx * offset, y + dy * offset, 1));
      }
      yield { anchor, connector, box: { left, top, right: left + width, bottom: top + LABEL_HEIGHT } };
    }
  }
}

/**
 * Return `{ point, box, anchor, connector }` for each of `points` whose label has room.
 * A point is `{ x, y, label }`, and earlier points have priority. Labels avoid `reservedBoxes`.
 */
function layOutLabels(points, area, reservedBoxes) {
  const obstacles = [...reservedBoxes, ...points.map(({ x, y }) => createSquare(x, y, POINT_RADIUS))];
  const isFree = (box) => !obstacles.some((obstacle) => doBoxesOverlap(box, obstacle));
  const labels = [];
  for (const point of points.slice(0, MAX_LABEL_COUNT)) {
    for (const candidate of generateLabelCandidates(point, area)) {
      const boxes = [candidate.box, ...candidate.connector];
      if (doesBoxContain(area, candidate.box) && boxes.every(isFree)) {
        obstacles.push(...boxes);
        labels.push({ point, ...candidate });
        break;
      }
    }
  }
  return labels;
}
