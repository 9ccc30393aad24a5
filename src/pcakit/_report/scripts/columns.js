// The columns that the tables and the files are made of.
// For a row, a column has a `value` to sort by and save, which is text, a number or NaN; and a `text` to show.
import { drivers, setAside, tests, view } from "data.js";
import { written } from "dom.js";

export function textColumn(name, value) {
  return { name, value, text: value, isText: true };
}

function numberColumn(name, value, digits) {
  return { name, value, text: (row) => written(value(row), digits) };
}

// A column of float32 numbers, which have 7 digits that mean anything.
export function float32Column(name, values, digits = 4) {
  return numberColumn(name, (row) => Number(values[row].toPrecision(7)), digits);
}

function labelColumn({ name, values, groups, dates }) {
  if (groups) return textColumn(name, (row) => groups[values[row]] ?? "");
  if (dates) return textColumn(name, (row) => dates[row] ?? "");
  return numberColumn(name, (row) => values[row], 15);
}

export function verdict(row) {
  const words = [];
  if (drivers.has(row)) words.push("flagged");
  if (setAside.has(row)) words.push("set aside");
  return words.join(", ");
}

export const pValueText = (row) => (tests.p[row] < 1e-15 ? "<1e-15" : written(tests.p[row], 2));

function testColumns() {
  if (!tests) return [];
  return [
    float32Column("T²", tests.t2, 3),
    float32Column("Q", tests.q, 3),
    { ...float32Column("p", tests.p), text: pValueText },
    textColumn("mostly from", (row) => drivers.get(row) ?? ""),
  ];
}

export const columns = {
  name: textColumn("name", (row) => view.names[row]),
  labels: view.labels.map(labelColumn),
  scores: view.components.map((name, component) => float32Column(name, view.scores[component])),
  verdict: textColumn("outlier", verdict),
  missing: numberColumn("missing", (row) => view.nMissing[row], 15),
  tests: testColumns(),
};
