// What view.py packed, and the columns that the tables, the colours and the files are made of.
import { byId, written } from "dom.js";

function bytes(base64) {
  const text = atob(base64), result = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) result[at] = text.charCodeAt(at);
  return result;
}

const unpacked = (id) => new Response(new Blob([bytes(byId(id).textContent)]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
const [library, json] = await Promise.all(["plotly", "view"].map(unpacked));
document.head.appendChild(document.createElement("script")).text = library;

const typed = (_, value) => (value?.typed ? new window[`${value.typed}Array`](bytes(value.bytes).buffer) : value);
export const view = JSON.parse(json, typed);
export const { variables, tests } = view;
export const everyRow = view.names.map((_, row) => row);
export const drivers = new Map(tests?.flagged.map((row, at) => [row, tests.drivers[at]]));
export const MOST_MARKED = 300;
// The rows too far out to be chance, unless they are too many to mark.
export const sure = new Set(tests?.nSure <= MOST_MARKED ? tests.flagged.slice(0, tests.nSure) : []);
export const setAside = new Set(view.setAside);

// From a prepared value, whose 7 digits are of its distance from the mean.
export function valueOf(variable, z) {
  const apart = variables.scale[variable] * z, value = variables.mean[variable] + apart;
  const unit = 10 ** Math.ceil(Math.log10(Math.max(Math.abs(apart) * 3e-7, Math.abs(value) * 1e-13, 1e-300)));
  return +(Math.round(value / unit) * unit).toPrecision(14);
}

// A column has a `value` to sort by and save, which is text, a number or NaN; and a `text` to show.
export const words = (name, value) => ({ name, value, text: value, isText: true });
export const numbers = (name, value, digits = 4) => ({ name, value, text: (row) => written(value(row), digits) });
export const rounded = (values) => (row) => +values[row].toPrecision(7);

function ofLabel({ name, values, groups, dates }) {
  if (groups) return words(name, (row) => groups[values[row]] ?? "");
  return dates ? words(name, (row) => dates[row] ?? "") : numbers(name, (row) => values[row], 15);
}

export const verdict = (row) => [drivers.has(row) && "flagged", setAside.has(row) && "set aside"].filter(Boolean).join(", ");
export const chance = (row) => (tests.p[row] < 1e-15 ? "<1e-15" : written(tests.p[row], 2));
export const columns = {
  name: words("name", (row) => view.names[row]),
  labels: view.labels.map(ofLabel),
  scores: view.components.map((name, at) => numbers(name, rounded(view.scores[at]))),
  verdict: words("outlier", verdict),
  missing: numbers("missing", (row) => view.nMissing[row], 15),
  tests: tests ? [
    numbers("T²", rounded(tests.t2), 3),
    numbers("Q", rounded(tests.q), 3),
    { ...numbers("p", rounded(tests.p)), text: chance },
    words("mostly from", (row) => drivers.get(row) ?? ""),
  ] : [],
};

// A colouring has a `legend` and each row's `group`, or else each row's `number`.
function byLabel(label, at) {
  const { name, legend, values, dates } = label, { text } = columns.labels[at], base = { name, text, key: `label ${at}`, kind: "Labels" };
  return legend ? { ...base, legend, group: (row) => legend.of[values[row] + 1] } : { ...base, dates, number: (row) => values[row] };
}

function byMark(name, groups, rows) {
  const legend = { groups, colors: ["#8fb4cc", view.palette[5]] }, group = (row) => +rows.has(row);
  return { name, legend, group, text: (row) => groups[group(row)], key: name, kind: "Findings", lastOnTop: true };
}

function byVariable(variable, at) {
  const number = (row) => valueOf(variable, variables.values[at][row]), name = variables.names[variable];
  return { name, number, text: (row) => written(number(row), 6), key: `variable ${variable}`, kind: "Variables" };
}

export const colorings = [
  ...view.labels.map(byLabel).filter((_, at) => view.labels[at].colors),
  ...(tests ? [byMark("outliers", ["not flagged", "flagged"], drivers)] : []),
  ...(setAside.size ? [byMark("robust fit", ["fitted", "set aside"], setAside)] : []),
  ...variables.held.map(byVariable).filter((_, at) => variables.held[at] < variables.nNumbers),
];
