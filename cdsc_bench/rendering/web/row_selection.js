// Filters and sorts the rows of a ranking.

const normalizeSearchText = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s\p{Pd}_]/gu, "");

function filterRows(rows, { search, target, model, origin }) {
  const query = normalizeSearchText(search);
  const matchesSearch = (row) =>
    compact([row.title, row.id, row.pretrained, row.citation]).some((text) => normalizeSearchText(text).includes(query));
  return rows.filter((row) =>
    matchesSearch(row)
    && (!target || row.usesTarget === (target === "used"))
    && ["", row.pretrained ? "any" : "none", row.pretrained].includes(model)
    && ["", row.origin].includes(origin));
}

/** Return the direction in which `column` is sorted first, which puts the best value on top. */
function getDefaultOrder(suite, column) {
  const metric = suite.metrics.find(({ name }) => name === column.key);
  const isDescending = metric ? metric.sign > 0 : ["gain", "seeds"].includes(column.key);
  return isDescending ? "descending" : "ascending";
}

/** Rows without a value come last. The rank column keeps unranked rows among the ranked ones. */
function sortRows(rows, { column, order }) {
  const getValue = (row) => (column.key === "rank" ? row.position : column.values[row.position]);
  return rows.toSorted((leftRow, rightRow) => {
    const [left, right] = [getValue(leftRow), getValue(rightRow)];
    if (left === null || right === null) return Number(left === null) - Number(right === null);
    const difference = typeof left === "string" ? left.localeCompare(right, "en") : left - right;
    return order === "ascending" ? difference : -difference;
  });
}
