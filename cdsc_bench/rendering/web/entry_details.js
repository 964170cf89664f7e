// The contents of an open row: its method, rerun command, provenance and parameters.

const openParameterLists = new Set();

function createParameterList(row, method) {
  const parameters = Object.entries(row.parameters);
  if (!parameters.length) return null;
  const rememberState = ({ target }) => (target.open ? openParameterLists.add(row.id) : openParameterLists.delete(row.id));
  return html("details", { class: "parameters", open: openParameterLists.has(row.id) ? "" : null, ontoggle: rememberState },
    html("summary", {}, formatCount(parameters.length, "parameter")),
    html("ul", {}, parameters.map(([name, value]) =>
      html("li", {}, html("code", {}, `${name}=${value}`), " ", method?.parameters[name]))));
}

function createEntryDetails(row) {
  const method = findMethod(row.method);
  const methodLink = method
    && html("a", { href: formatHash({ path: OVERVIEW_PATH, method: method.name }) }, method.title || method.name);
  return html("div", { class: "entry-details" },
    html("dl", {}, createDefinitions([
      ["Method", method && [methodLink, `: ${method.description}`, method.citation && ` (${method.citation})`]],
      ["Rerun", row.command && createCommand(row.command)],
      ["Parameters", createParameterList(row, method)],
      ...Object.entries(row.facts),
    ])),
    html("div", { id: "diagnostics", class: "panels" }));
}
