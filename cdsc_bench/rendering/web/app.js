// Draws the view that the URL names, and binds the page-wide controls.

let currentPath;
let currentView;
let drawnWidth;

function drawPage() {
  const state = readState();
  const suite = suites.find(({ id }) => id === state.path);
  const focusedId = document.activeElement?.id;
  getElement("overview").hidden = Boolean(suite);
  getElement("suite").hidden = !suite;
  getElement("suite-select").value = suite ? suite.id : OVERVIEW_PATH;
  if (suite) {
    if (state.path !== currentPath) drawSuiteHeader(suite);
    currentView = resolveView(suite, state);
    drawSuiteView(currentView);
    setChildren("notice", currentView.problems.join(" "));
  } else {
    currentView = null;
    drawOverview();
    setChildren("notice", state.path !== OVERVIEW_PATH && `This page has no suite “${state.path}”. Its suites are listed below.`);
  }
  currentPath = state.path;
  drawnWidth = innerWidth;
  fitScrollers();
  offsetTableHeaders();
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}

/** Draw the page after a navigation, and reveal the method or the row that the URL links to. */
function navigateToHash() {
  const previousPath = currentPath;
  drawPage();
  const { method } = readState();
  const isNewView = currentPath !== previousPath;
  const openRowId = `entry-${currentView?.openRow?.index}`;
  if (!currentView && findMethod(method)) {
    focusSection(`method-${method}`);
  } else if (isNewView && getElement(openRowId)) {
    focusSection(openRowId);
  } else if (isNewView && previousPath) {
    getElement("heading").focus({ preventScroll: true });
    scrollTo(0, 0);
  }
}

function toggleTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

setChildren("suite-select", new Option("Overview", OVERVIEW_PATH), suites.map(({ id }) => new Option(id, id)));
getElement("suite-select").oninput = ({ target }) => writeState({ path: target.value });
getElement("theme").onclick = toggleTheme;
for (const button of document.querySelectorAll("[data-section]")) {
  button.onclick = () => focusSection(button.dataset.section);
}
bindSuiteControls(() => currentView);
window.onscroll = offsetTableHeaders;
window.onhashchange = navigateToHash;
// A phone's address bar changes the height during scrolling, which needs no redraw.
window.onresize = () => innerWidth !== drawnWidth && drawPage();
navigateToHash();
