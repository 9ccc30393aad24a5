// The points, as Plotly's traces. On the way, a `series` is some rows with the marker that they share.
import { RED } from "colorings.js";
import { MAX_MARKED, everyRow, sure, view } from "data.js";
import { escaped, short } from "dom.js";
import { VIRIDIS } from "picture.js";
import { coordinates, currentColoring, is3D, state } from "state.js";

const SYMBOLS = ["circle", "triangle-up", "square", "diamond", "triangle-down", "cross"];
const SYMBOLS_3D = ["circle", "x", "square", "diamond", "circle-open", "cross"];
export const INK = "#1d2530";
// More points than this are drawn as one picture.
export const MAX_AS_SVG = 1500;
// The layers of that picture, from the back.
const BEHIND = 0;
const MIDDLE = 1;
const ON_TOP = 2;

const needsShapes = (legend) => legend.groups.length > view.palette.length;

// A group's symbol. Once there are many groups, neighbours in the legend differ in shape as well as in colour.
export function symbolOf(legend, group) {
  const symbols = is3D() ? SYMBOLS_3D : SYMBOLS;
  return needsShapes(legend) ? symbols[group % symbols.length] : symbols[0];
}

// The least and the greatest of some numbers, which may be too many to pass as arguments.
function extent(numbers) {
  let least = numbers[0];
  let greatest = numbers[0];
  for (const number of numbers) {
    least = Math.min(least, number);
    greatest = Math.max(greatest, number);
  }
  return [least, greatest];
}

// Four ticks for a scale of dates, about evenly spaced, and each at the date of one of these rows.
function dateTicks({ dates, number }, rows) {
  const ordered = rows.toSorted((a, b) => number(a) - number(b));
  const first = number(ordered[0]);
  const last = number(ordered.at(-1));
  const ticked = [0, 1, 2, 3].map((thirds) => {
    const target = first + ((last - first) * thirds) / 3;
    return ordered.find((row) => number(row) >= target) ?? ordered.at(-1);
  });
  return { tickvals: ticked.map(number), ticktext: ticked.map((row) => dates[row]) };
}

function colorbar(coloring, knownRows, isSmall) {
  const title = { text: escaped(short(coloring.name, 40)), side: isSmall ? "top" : "right" };
  const bar = { title, thickness: 12, outlinewidth: 0 };
  if (coloring.dates) Object.assign(bar, dateTicks(coloring, knownRows));
  if (isSmall) Object.assign(bar, { orientation: "h", y: 1, yanchor: "bottom", thickness: 8 });
  return bar;
}

function seriesByGroup(coloring, rows, size) {
  const { legend } = coloring;
  const membersOfGroups = legend.groups.map(() => []);
  for (const row of rows) membersOfGroups[coloring.group(row)].push(row);
  return membersOfGroups.map((members, group) => {
    const marker = { color: legend.colors[group], symbol: symbolOf(legend, group) };
    const isRaised = coloring.lastOnTop && group > 0;
    if (isRaised) Object.assign(marker, { size: size + 2, opacity: 1 });
    return { rows: members, layer: isRaised ? ON_TOP : MIDDLE, marker, showlegend: true };
  });
}

// The rows without a number in grey, and the others on a scale that spans all rows, selected or not.
function seriesByNumber(coloring, rows, isSmall) {
  const isKnown = (row) => !Number.isNaN(coloring.number(row));
  const unknown = { rows: rows.filter((row) => !isKnown(row)), marker: { color: "#b4b4b4" } };
  const known = rows.filter(isKnown);
  if (!known.length) return [unknown];
  const allKnown = everyRow.filter(isKnown);
  const [cmin, cmax] = extent(allKnown.map(coloring.number));
  const marker = {
    color: known.map(coloring.number),
    cmin,
    cmax,
    colorscale: VIRIDIS.map((color, stop) => [stop / (VIRIDIS.length - 1), color]),
    colorbar: colorbar(coloring, allKnown, isSmall),
  };
  return [unknown, { rows: known, marker }];
}

function coloredSeries(rows, size, isSmall) {
  const coloring = currentColoring();
  if (!coloring) return [{ rows, marker: { color: view.palette[0] } }];
  if (coloring.legend) return seriesByGroup(coloring, rows, size);
  return seriesByNumber(coloring, rows, isSmall);
}

// Markers shrink as they grow in number, but less far where their shapes must be told apart.
function markerSize() {
  const legend = currentColoring()?.legend;
  let minSize = 3;
  if (legend && needsShapes(legend)) minSize = everyRow.length > 10000 ? 4 : 6;
  const size = Math.max(minSize, Math.min(9, 130 / Math.sqrt(everyRow.length)));
  return is3D() ? size * 0.55 : size;
}

// Every row's point: in colour if it is selected or nothing is, and else pale.
function pointSeries(size, isSmall) {
  const { selection } = state;
  const selected = selection ? everyRow.filter((row) => selection.has(row)) : everyRow;
  const others = selection ? everyRow.filter((row) => !selection.has(row)) : [];
  const pale = { rows: others, marker: { color: "#d5dae0" }, meta: "others", layer: BEHIND };
  const opacity = everyRow.length < 1000 ? 0.9 : 0.7;
  return [pale, ...coloredSeries(selected, size, isSmall)]
    .filter((series) => series.rows.length || series.showlegend)
    .map((series) => ({ layer: MIDDLE, ...series, marker: { size, opacity, ...series.marker } }));
}

// The rings round the sure outliers, the rows that the search found, and the chosen row.
function ringSeries(pointSize) {
  function rings(rows, { meta, color, wider, width }) {
    const size = pointSize + wider * (is3D() ? 0.4 : 1);
    return { rows, meta, marker: { size, symbol: "circle-open", color, opacity: 1, line: { width } } };
  }
  return [
    rings([...sure], { meta: "sure", color: RED, wider: 5, width: 1 }),
    rings(state.matches.slice(0, MAX_MARKED), { meta: "found", color: INK, wider: 8, width: 1.5 }),
    rings(state.chosen === null ? [] : [state.chosen], { meta: "chosen", color: INK, wider: 13, width: 3 }),
  ].filter((series) => series.rows.length);
}

function trace(properties) {
  const type = is3D() ? "scatter3d" : "scatter";
  return { type, mode: "markers", hoverinfo: "none", showlegend: false, ...properties };
}

function asTrace({ rows, marker, meta, showlegend = false }) {
  const [x, y, z] = coordinates().map((values) => rows.map((row) => values[row]));
  const places = z ? { x, y, z } : { x, y };
  return trace({ ...places, customdata: rows, marker, meta, showlegend });
}

// A trace with no points, from which Plotly still draws a series' legend or colour bar.
function asEmptyTrace({ marker, showlegend = false }) {
  const color = marker.colorbar ? [marker.cmin] : marker.color;
  return trace({ x: [null], y: [null], showlegend, marker: { ...marker, color } });
}

// The `traces` for Plotly and, if there are more than `maxAsSvg` points, the `layers` of series for a picture.
export function pointTraces({ isSmall, maxAsSvg }) {
  const size = markerSize();
  const points = pointSeries(size, isSmall);
  const rings = ringSeries(size).map(asTrace);
  if (is3D() || everyRow.length <= maxAsSvg) return { traces: [...points.map(asTrace), ...rings], layers: [] };
  // Two unseen corners set Plotly's ranges.
  const [x, y] = coordinates().map(extent);
  return {
    traces: [...points.map(asEmptyTrace), trace({ x, y, opacity: 0 }), ...rings],
    layers: [BEHIND, MIDDLE, ON_TOP].map((layer) => points.filter((series) => series.layer === layer)),
  };
}
