// The URL's fragment is the only store of the view: `#SUITE?name=value`, or `#/` for the overview.

const OVERVIEW_PATH = "/";

function readState() {
  const [, path, query = ""] = location.hash.match(/^#?([^?]*)(?:\?(.*))?$/s);
  const defaultPath = opensOnOverview ? OVERVIEW_PATH : suites[0].id;
  // Unlike decodeURIComponent, URLSearchParams accepts a malformed escape.
  const decodedPath = new URLSearchParams(`path=${path}`).get("path");
  return { ...Object.fromEntries(new URLSearchParams(query)), path: decodedPath || defaultPath };
}

function formatHash({ path, ...parameters }) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value)).toString();
  const encodedPath = path === OVERVIEW_PATH ? path : encodeURIComponent(path);
  return query ? `#${encodedPath}?${query}` : `#${encodedPath}`;
}

/** Write `state` to the URL, as a new history item unless `replace` is set, and draw it. */
function writeState(state, { replace = false } = {}) {
  history[replace ? "replaceState" : "pushState"](null, "", formatHash(state));
  drawPage();
}

const updateState = (changes, options) => writeState({ ...readState(), ...changes }, options);
