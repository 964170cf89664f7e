// Copies a table as LaTeX, Markdown or CSV. The rules for escaping are those of the command line.
// A table is `{ title, notes, columns }`, and a column `{ heading, align, cells, values?, margins? }`.

const TOAST_MILLISECONDS = 2500;
let toastTimer;

const transposeColumns = (columns) => columns[0].map((_, index) => columns.map((column) => column[index]));
const listTextRows = ({ columns }) => transposeColumns(columns.map(({ heading, cells }) => [heading, ...cells]));

function escapeLatex(text) {
  return text
    .replace(/->|--(?!>)|./gs, (match) => constants.latexEscapes[match] ?? match)
    .replace(/(?<!\S)-(?=\d)/g, () => "$-$");
}

function formatLatex(table) {
  const [header, ...body] = listTextRows(table).map((row) => `${row.map(escapeLatex).join(" & ")} \\\\`);
  return [
    "\\begin{table}  % Needs \\usepackage{booktabs}.",
    "\\centering\\footnotesize",
    `\\caption{${escapeLatex(table.title)}.}`,
    `\\begin{tabular}{${table.columns.map((column) => column.align[0]).join("")}}`,
    "\\toprule", header, "\\midrule", ...body, "\\bottomrule",
    "\\end{tabular}",
    `\\par\\smallskip\\parbox{\\linewidth}{\\scriptsize ${escapeLatex(table.notes.join(" "))}}`,
    "\\end{table}\n",
  ].join("\n");
}

function formatMarkdown(table) {
  const escapeText = (text) => text.replace(new RegExp(constants.markdownPattern, "g"), "\\$&").replace(/\s/g, " ");
  const formatRow = (cells) => `| ${cells.join(" | ")} |`;
  const [header, ...body] = listTextRows(table).map((row) => formatRow(row.map(escapeText)));
  const rule = formatRow(table.columns.map((column) => (column.align === "left" ? ":--" : "--:")));
  const notes = table.notes.map((note) => `- ${escapeText(note)}`);
  return [`**${escapeText(table.title)}**`, "", header, rule, ...body, "", ...notes, ""].join("\n");
}

function formatCsvCell(value) {
  if (typeof value !== "string") return String(value ?? "");
  const isFormula = value.search(constants.formulaPattern) === 0 && !/^[+-]\d+\.\d+$/.test(value);
  const text = isFormula ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Numbers are unformatted, so scores are fractions. A score's margin gets its own column. */
function formatCsv(table) {
  const columns = compact(table.columns.map((column) =>
    [column, column.margins && { heading: "Margin", cells: column.margins }]));
  const listValues = ({ heading, cells, values = [] }) =>
    [heading, ...cells.map((cell, index) => (typeof values[index] === "number" ? values[index] : cell))];
  return transposeColumns(columns.map(listValues)).map((row) => `${row.map(formatCsvCell).join(",")}\n`).join("");
}

async function copyText(text, description) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    getElement("copy-text").value = text;
    getElement("copy-dialog").showModal();
    getElement("copy-text").select();
    return;
  }
  setChildren("toast", `Copied ${description}.`);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setChildren("toast"), TOAST_MILLISECONDS);
}

function createExportButtons(getTable) {
  const formatters = { LaTeX: formatLatex, Markdown: formatMarkdown, CSV: formatCsv };
  return ["Copy as", Object.entries(formatters).map(([name, formatTable]) => html("button", {
    class: "action",
    "aria-label": `Copy as ${name}`,
    onclick: () => copyText(formatTable(getTable()), `the table as ${name}`),
  }, name))];
}

function createCommand(command) {
  return html("span", { class: "command" },
    html("code", {}, command),
    html("button", { class: "action", onclick: () => copyText(command, "the command") }, "Copy command"));
}
