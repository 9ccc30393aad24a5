// The names of rows and variables on the plot, and the variables' arrows.
import { everyRow, variables, view } from "data.js";
import { plain, short } from "dom.js";
import { MOST_NAMED, axes, components, state } from "state.js";
import { INK } from "traces.js";

const N_ARROWS = 12, BROWN = "#8c2d04", HEIGHT = 14;
const SIDES = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 1], [1, -1], [-1, -1]];
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: `11px ${getComputedStyle(document.body).fontFamily}` });

// Those of these variables that load most on the chosen components, taking turns.
export function leading(among, count) {
  const ranked = [...new Set(components())].map((at) => among.toSorted((a, b) => Math.abs(variables.loadings[at][b]) - Math.abs(variables.loadings[at][a])));
  return [...new Set(among.slice(0, count).flatMap((_, rank) => ranked.map((own) => own[rank])))].slice(0, count);
}

// An arrow is a variable's loadings times one factor. A category lies at the mean of its rows.
export function variableMarks() {
  if (!state.arrows || view.positions) return { marks: [] };
  const all = variables.names.map((_, at) => at), chosen = components(), shown = axes();
  const numeric = leading(all.slice(0, variables.nNumbers), N_ARROWS), tipOf = (at) => chosen.map((own) => variables.loadings[own][at]);
  const reaches = Float64Array.from(everyRow, (row) => Math.hypot(...shown.map(({ values }) => values[row]))).sort();
  const longest = Math.max(...numeric.map((at) => Math.hypot(...tipOf(at)))), stretch = +((0.85 * reaches[Math.floor(0.98 * reaches.length)]) / longest).toPrecision(2) || 1;
  const arrows = numeric.map((at) => ({ text: variables.names[at], place: tipOf(at).map((own) => stretch * own), color: BROWN, isArrow: true }));
  const squares = leading(all.slice(variables.nNumbers), N_ARROWS).map((at) => (
    { text: variables.names[at], place: chosen.map((own) => variables.centres[own][at - variables.nNumbers]), color: "#000", isCategory: true }));
  return { marks: [...arrows, ...squares], stretch: arrows.length ? stretch : null };
}

// The chosen row and those found come first, since later names may find no room.
export function rowMarks(isInView = () => true) {
  const shown = axes(), place = (row) => shown.map(({ values }) => values[row]);
  const others = state.named ? (state.selection ? [...state.selection] : everyRow).filter((row) => isInView(place(row))) : [];
  const far = others.map((row) => [Math.hypot(...place(row)), row]).sort((a, b) => b[0] - a[0]).slice(0, MOST_NAMED).map(([, row]) => row);
  const rows = new Set([...(state.chosen === null ? [] : [state.chosen]), ...(state.found.length <= 20 ? state.found : []), ...far]);
  return [...rows].map((row) => ({ text: view.names[row], place: place(row), color: INK, apart: row === state.chosen || state.found.includes(row) ? 7 : 0 }));
}

// `pixels` takes a place to a point in a plot of this size, from its lower left corner.
export function annotations(marks, pixels, [width, height]) {
  const inside = marks.map((mark) => ({ ...mark, at: pixels(mark.place) })).filter(({ at: [x, y] }) => x >= 0 && x <= width && y >= 0 && y <= height);
  const taken = [], found = [], spot = ({ at: [x, y] }) => [x - 3, y - 3, x + 3, y + 3];
  const ofAll = inside.map(spot), ofVariables = inside.filter((own) => own.isArrow || own.isCategory).map(spot);
  let nHidden = 0;
  for (const { text, place: [x, y], at, color, isArrow, isCategory, apart = 0 } of inside) {
    if (isArrow) found.push({ x, y, ax: 0, ay: 0, axref: "x", ayref: "y", text: "", arrowhead: 2, arrowwidth: 1.2, arrowcolor: color });
    if (isCategory) found.push({ x, y, text: "■", showarrow: false, font: { size: 11, color } });
    const name = short(text, 28), half = [ruler.measureText(name).width / 2 + 1, HEIGHT / 2];
    const sides = isArrow ? SIDES.toSorted((a, b) => ((b[0] * x + b[1] * y) / Math.hypot(...b)) - (a[0] * x + a[1] * y) / Math.hypot(...a)).slice(0, 5) : SIDES;
    const boxOf = ([dx, dy]) => [at[0] + dx - half[0], at[1] + dy - half[1], at[0] + dx + half[0], at[1] + dy + half[1]];
    const isFree = ([left, low, right, high]) => left >= 0 && low >= 0 && right <= width && high <= height
      && ![...taken, ...(isArrow || isCategory ? ofVariables : ofAll)].some((own) => left < own[2] && right > own[0] && low < own[3] && high > own[1]);
    const shift = sides.map((side) => side.map((way, axis) => way * (half[axis] + apart + (side[1 - axis] ? 3.5 : 6)))).find((own) => isFree(boxOf(own)));
    if (!shift) nHidden += 1;
    else {
      taken.push(boxOf(shift));
      found.push({ x, y, xshift: shift[0], yshift: shift[1], text: plain(name), showarrow: false, borderpad: 0, font: { size: 11, color }, bgcolor: "rgba(255,255,255,0.6)" });
    }
  }
  return { found, nHidden };
}

export function tracesInDepth(marks) {
  const along = (places) => Object.fromEntries([..."xyz"].map((axis, at) => [axis, places.map((place) => place?.[at] ?? null)]));
  const base = { type: "scatter3d", hoverinfo: "skip", showlegend: false };
  return marks.length ? [
    { ...base, mode: "lines", ...along(marks.filter((own) => own.isArrow).flatMap(({ place }) => [[0, 0, 0], place, null])), line: { color: BROWN, width: 3 } },
    { ...base, mode: "text", ...along(marks.map((own) => own.place)), text: marks.map((own) => plain(short(own.text, 28))), textfont: { size: 11, color: marks.map((own) => own.color) } },
  ] : [];
}
