// Tables as CSV, and figures as SVG and PNG.
import { columns, everyRow, numbers, rounded, variables, view, words } from "data.js";
import { button, byId, make } from "dom.js";

// 7 inches at 300 dots each.
const PRINT_WIDTH = 2100;

function download(name, href) {
  make("a", { download: name, href }).click();
}

// As in the command's own files, a quote goes before anything that a spreadsheet would run as a formula.
function cell(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : `${value}`;
  const isRisky = /^'*\s*[=+@-]|^[\t\r]/.test(value) && !/^[+-]([0-9.,]+([eE][+-]?[0-9]+)?)?$/.test(value);
  const text = isRisky ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveTable(name, shown, rows) {
  const heads = new Set();
  for (let { name: head } of shown) {
    while (heads.has(head)) head += "_2";
    heads.add(head);
  }
  const lines = [[...heads], ...rows.map((row) => shown.map((own) => own.value(row)))].map((line) => `${line.map(cell).join(",")}\r\n`);
  // The byte order mark tells Excel that it is UTF-8.
  download(name, URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" })));
}

function ofPicture(image, format) {
  if (format === "svg") return image.src;
  const canvas = make("canvas", { width: PRINT_WIDTH, height: Math.round((PRINT_WIDTH * image.naturalHeight) / image.naturalWidth) });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL();
}

// `asImage` gives a URL for a format, and for a scale from 700 pixels.
function offer(figure, name, asImage) {
  const save = (format) => async () => download(`${name}.${format}`, await asImage(format, format === "png" ? PRINT_WIDTH / 700 : 1));
  const buttons = ["svg", "png"].map((format) => button(format.toUpperCase(), save(format), { "aria-label": `Save ${name} as ${format.toUpperCase()}` }));
  figure.append(make("div", { class: "controls small faint" }, "Save as", ...buttons));
}

export function start(table, scatter, loadings) {
  const ofRows = [columns.name, ...columns.scores, ...columns.labels, columns.verdict, ...columns.tests, columns.missing];
  const ofLoadings = view.components.map((name, at) => numbers(name, rounded(variables.loadings[at])));
  byId("get-scores").onclick = () => saveTable("scores.csv", ofRows, everyRow);
  byId("get-selection").onclick = () => saveTable("selection.csv", ofRows, table.rows);
  byId("get-loadings").onclick = () => saveTable("loadings.csv", [words("variable", (at) => variables.names[at]), ...ofLoadings], [...variables.names.keys()]);
  offer(byId("main"), "scores", scatter);
  offer(byId("leading"), "loadings", loadings);
  for (const figure of document.querySelectorAll("figure[data-name]")) offer(figure, figure.dataset.name, (format) => ofPicture(figure.querySelector("img"), format));
}
