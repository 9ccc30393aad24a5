// The points, as Plotly's traces.
import { MOST_MARKED, everyRow, drivers, sure, view } from "data.js";
import { plain, short } from "dom.js";
import { SCALE } from "picture.js";
import { axes, coloring, isDeep, state } from "state.js";

const SYMBOLS = ["circle", "triangle-up", "square", "diamond", "triangle-down", "cross"];
const SYMBOLS_3D = ["circle", "x", "square", "diamond", "circle-open", "cross"];
export const INK = "#1d2530";
export const MOST_AS_SVG = 1500;

// Neighbours in the legend differ in shape as well, once there are many.
export const symbolOf = (legend, group) => (isDeep() ? SYMBOLS_3D : SYMBOLS)[legend.groups.length > view.palette.length ? group % SYMBOLS.length : 0];

function colorbar({ name, dates, number }, known, isNarrow) {
  const bar = { title: { text: plain(short(name, 40)), side: isNarrow ? "top" : "right" }, thickness: 12, outlinewidth: 0 };
  if (dates) {
    const ordered = known.toSorted((a, b) => number(a) - number(b)), [first, last] = [number(ordered[0]), number(ordered.at(-1))];
    const ticks = [0, 1, 2, 3].map((third) => ordered.find((row) => number(row) >= first + ((last - first) * third) / 3) ?? ordered.at(-1));
    Object.assign(bar, { tickvals: ticks.map(number), ticktext: ticks.map((row) => dates[row]) });
  }
  return isNarrow ? { ...bar, orientation: "h", y: 1, yanchor: "bottom", thickness: 8 } : bar;
}

function colored(rows, size, isNarrow) {
  const by = coloring();
  if (!by) return [{ rows, marker: { color: view.palette[0] } }];
  if (by.legend) {
    const members = by.legend.groups.map(() => []);
    for (const row of rows) members[by.group(row)].push(row);
    return members.map((own, group) => {
      const isRaised = by.lastOnTop && group > 0, marker = { color: by.legend.colors[group], symbol: symbolOf(by.legend, group) };
      return { rows: own, layer: isRaised ? 2 : 1, marker: isRaised ? { ...marker, size: size + 2, opacity: 1 } : marker, showlegend: true };
    });
  }
  const isKnown = (row) => !Number.isNaN(by.number(row)), all = everyRow.filter(isKnown), known = rows.filter(isKnown);
  const [cmin, cmax] = [Math.min, Math.max].map((end) => all.reduce((most, row) => end(most, by.number(row)), by.number(all[0])));
  const colorscale = SCALE.map((color, at) => [at / (SCALE.length - 1), color]);
  const marker = known.length && { color: known.map(by.number), cmin, cmax, colorscale, colorbar: colorbar(by, all, isNarrow) };
  return [{ rows: rows.filter((row) => !isKnown(row)), marker: { color: "#b4b4b4" } }, { rows: known, marker }];
}

// The traces for Plotly, and any `layers` for a picture. `mostAsSvg` is higher for a file, whose points should stay shapes.
export function traces(isNarrow, mostAsSvg = MOST_AS_SVG) {
  const shown = axes(), deep = isDeep(), { selection } = state, count = everyRow.length;
  const least = coloring()?.legend?.groups.length > view.palette.length ? (count > 10000 ? 4 : 6) : 3;
  const size = Math.max(least, Math.min(9, 130 / Math.sqrt(count))) * (deep ? 0.55 : 1);
  const ring = (rows, wider, color, width, meta) => ({ rows, meta, marker: { size: size + wider * (deep ? 0.4 : 1), symbol: "circle-open", color, opacity: 1, line: { width } } });
  const points = [
    { rows: selection ? everyRow.filter((row) => !selection.has(row)) : [], marker: { color: "#d5dae0" }, meta: "others", layer: 0 },
    ...colored(selection ? everyRow.filter((row) => selection.has(row)) : everyRow, size, isNarrow),
  ].filter((own) => own.rows.length || own.showlegend).map((own) => ({ layer: 1, ...own, marker: { size, opacity: count < 1000 ? 0.9 : 0.7, ...own.marker } }));
  const rings = [
    ring([...sure], 5, view.palette[5], 1, "sure"),
    ring(state.found.slice(0, MOST_MARKED), 8, INK, 1.5, "found"),
    ring(state.chosen === null ? [] : [state.chosen], 13, INK, 3, "chosen"),
  ].filter((own) => own.rows.length);
  const base = { type: deep ? "scatter3d" : "scatter", mode: "markers", hoverinfo: "none", showlegend: false };
  const asTrace = ({ rows, marker, meta, showlegend = false }) => (
    { ...base, ...Object.fromEntries(shown.map(({ values }, at) => ["xyz"[at], rows.map((row) => values[row])])), customdata: rows, marker, meta, showlegend });
  if (deep || count <= mostAsSvg) return { data: [...points, ...rings].map(asTrace), layers: [] };
  // Plotly still draws the legend and the colour bar, and two unseen corners set its ranges.
  const empty = points.map(({ marker, showlegend }) => ({ ...base, x: [null], y: [null], showlegend: Boolean(showlegend), marker: { ...marker, color: marker.colorbar ? [marker.cmin] : marker.color } }));
  const [x, y] = shown.map(({ values }) => [Math.min, Math.max].map((end) => values.reduce((most, own) => end(most, own))));
  return { data: [...empty, { ...base, x, y, opacity: 0 }, ...rings.map(asTrace)], layers: [0, 1, 2].map((layer) => points.filter((own) => own.layer === layer)) };
}

// How many pixels nearer than its neighbours a point counts, so that one which stands out can be pointed at.
export function priority(row) {
  const by = coloring();
  if (sure.has(row) || row === state.chosen || (state.found.length <= MOST_MARKED && state.found.includes(row))) return 7;
  return by?.lastOnTop && by.group(row) ? 5 : state.selection?.has(row) ? 3 : drivers.has(row) ? 1 : 0;
}
