// Downloads: tables as CSV, and figures as SVG and PNG.
import { columns, float32Column, textColumn } from "columns.js";
import { everyRow, everyVariable, variables, view } from "data.js";
import { button, byId, make } from "dom.js";

// The pixels across a PNG: 7 inches at 300 dots each.
const PRINT_WIDTH = 2100;
// The pixels across a saved Plotly figure at a scale of 1.
const FIGURE_WIDTH = 700;
const LIKE_FORMULA = /^'*\s*[=+@-]|^[\t\r]/;
const SIGNED_NUMBER = /^[+-]([0-9.,]+([eE][+-]?[0-9]+)?)?$/;
// This tells Excel that a file is UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

function download(name, href) {
  make("a", { download: name, href }).click();
}

// A value as CSV. As in the command's own files, a quote goes before anything that a spreadsheet would run.
function csvCell(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : `${value}`;
  const isRisky = LIKE_FORMULA.test(value) && !SIGNED_NUMBER.test(value);
  const text = isRisky ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

const csvLine = (values) => `${values.map(csvCell).join(",")}\r\n`;

function distinctNames(savedColumns) {
  const names = new Set();
  for (let { name } of savedColumns) {
    while (names.has(name)) name += "_2";
    names.add(name);
  }
  return [...names];
}

function saveTable(fileName, savedColumns, rows) {
  const header = csvLine(distinctNames(savedColumns));
  const lines = rows.map((row) => csvLine(savedColumns.map((column) => column.value(row))));
  download(fileName, URL.createObjectURL(new Blob([BYTE_ORDER_MARK, header, ...lines], { type: "text/csv" })));
}

// The URL of one of the page's SVG pictures in this format.
function pictureUrl(image, format) {
  if (format === "svg") return image.src;
  const height = Math.round((PRINT_WIDTH * image.naturalHeight) / image.naturalWidth);
  const canvas = make("canvas", { width: PRINT_WIDTH, height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

// Puts buttons under a figure that save it. `asImage` gives a URL for a format and a scale.
function offerToSave(figure, name, asImage) {
  function saveButton(format, scale) {
    const save = async () => download(`${name}.${format}`, await asImage(format, scale));
    return button(format.toUpperCase(), save, { "aria-label": `Save ${name} as ${format.toUpperCase()}` });
  }
  const buttons = [saveButton("svg", 1), saveButton("png", PRINT_WIDTH / FIGURE_WIDTH)];
  figure.append(make("div", { class: "controls small faint" }, "Save as", ...buttons));
}

export function start(table, scoresAsImage, loadingsAsImage) {
  const ofRows = [
    columns.name,
    ...columns.scores,
    ...columns.labels,
    columns.verdict,
    ...columns.tests,
    columns.missing,
  ];
  const ofVariables = [
    textColumn("variable", (variable) => variables.names[variable]),
    ...view.components.map((name, component) => float32Column(name, variables.loadings[component])),
  ];
  byId("get-scores").onclick = () => saveTable("scores.csv", ofRows, everyRow);
  byId("get-selection").onclick = () => saveTable("selection.csv", ofRows, table.rows);
  byId("get-loadings").onclick = () => saveTable("loadings.csv", ofVariables, everyVariable);
  offerToSave(byId("main"), "scores", scoresAsImage);
  offerToSave(byId("leading"), "loadings", loadingsAsImage);
  for (const figure of document.querySelectorAll("figure[data-name]")) {
    offerToSave(figure, figure.dataset.name, (format) => pictureUrl(figure.querySelector("img"), format));
  }
}
