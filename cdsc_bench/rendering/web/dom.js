// DOM helpers. Data reaches the page only as text nodes and attribute values, never as HTML.

const getElement = (id) => document.getElementById(id);

/** Flatten `items`, and drop those that a false condition left. */
const compact = (items) => items.flat(Infinity).filter(Boolean);

function setChildren(id, ...children) {
  getElement(id).replaceChildren(...compact(children));
}

function populateNode(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else if (value != null) node.setAttribute(name, value);
  }
  node.append(...compact(children));
  return node;
}

function html(tag, attributes, ...children) {
  return populateNode(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return populateNode(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Return the children of a <dl>, for those `[term, description]` pairs that have a description. */
function createDefinitions(pairs) {
  return pairs
    .filter(([, description]) => compact([description]).length)
    .map(([term, description]) => [html("dt", {}, term), html("dd", {}, description)]);
}

function createScroller(label, table) {
  return html("div", { class: "scroller", tabindex: 0, role: "group", "aria-label": label }, table);
}

/** Return the head and the body of a table whose first cell in each row is a heading. */
function createTableSections(headings, rows) {
  return [
    html("thead", {}, html("tr", {}, headings.map((text) => html("th", { scope: "col" }, text)))),
    html("tbody", {}, rows.map(([heading, ...cells]) =>
      html("tr", {}, html("th", { scope: "row" }, heading), cells))),
  ];
}

/** Let only the tables that are too wide scroll by themselves. The others scroll with the page. */
function fitScrollers() {
  for (const scroller of document.querySelectorAll(".scroller")) {
    scroller.classList.toggle("overflowing", scroller.firstElementChild.offsetWidth > scroller.clientWidth + 1);
  }
}

/** Keep the header of a self-scrolling table visible while the page scrolls the table's top away. */
function offsetTableHeaders() {
  const navigation = [...document.querySelectorAll(".sections")].find((element) => element.offsetHeight);
  for (const scroller of document.querySelectorAll(".overflowing:has(> .frozen)")) {
    const coveredHeight = navigation.offsetHeight - scroller.getBoundingClientRect().top;
    scroller.style.setProperty("--covered-height", `${Math.min(Math.max(coveredHeight, 0), scroller.clientHeight)}px`);
  }
}

function focusSection(id) {
  getElement(id).focus({ preventScroll: true });
  getElement(id).scrollIntoView();
}

const formatCount = (count, singular, plural = `${singular}s`) =>
  `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
const formatTaskName = (name) => name.replace("->", " → ").replaceAll("+", " + ");
const formatRowTitle = (row) => (row.origin === "published" ? `${row.title} (published)` : row.title);
const OUTCOME_CLASSES = { 1: "better", "-1": "worse" };
