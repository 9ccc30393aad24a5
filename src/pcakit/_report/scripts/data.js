// What view.py packed. A row is a position among the rows that the page holds.
import { byId } from "dom.js";

function decoded(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

// The text that an element holds gzipped and in base64.
function unpacked(id) {
  const gzipped = new Blob([decoded(byId(id).textContent)]).stream();
  return new Response(gzipped.pipeThrough(new DecompressionStream("gzip"))).text();
}

function reviveTypedArray(_, value) {
  if (!value?.typed) return value;
  return new window[`${value.typed}Array`](decoded(value.bytes).buffer);
}

const [plotlySource, json] = await Promise.all([unpacked("plotly"), unpacked("view")]);
document.head.appendChild(document.createElement("script")).text = plotlySource;

export const view = JSON.parse(json, reviveTypedArray);
export const { variables, tests } = view;
export const everyRow = [...view.names.keys()];
export const everyVariable = [...variables.names.keys()];
// For each flagged row, the variables that make it an outlier.
export const drivers = new Map(tests?.flagged.map((row, i) => [row, tests.drivers[i]]));
export const MAX_MARKED = 300;
// The rows too far out to be chance, unless they are too many to mark.
export const sure = new Set(tests?.nSure <= MAX_MARKED ? tests.flagged.slice(0, tests.nSure) : []);
export const setAside = new Set(view.setAside);

// The value that a prepared value z stands for, rounded to what z can tell: 7 digits of its distance from the mean.
export function valueOf(variable, z) {
  const fromMean = variables.scale[variable] * z;
  const value = variables.mean[variable] + fromMean;
  const error = Math.max(Math.abs(fromMean) * 3e-7, Math.abs(value) * 1e-13, 1e-300);
  const unit = 10 ** Math.ceil(Math.log10(error));
  return Number((Math.round(value / unit) * unit).toPrecision(14));
}
