// The names of rows and variables on the plot, and the variables' arrows.
// A `mark` is a text with its colour and its `place` on the axes. A `box` is in pixels from the lower left corner.
import { everyRow, everyVariable, variables, view } from "data.js";
import { escaped, short } from "dom.js";
import { MAX_NAMED, components, distinctComponents, placeOfRows, state } from "state.js";
import { INK } from "traces.js";

const N_ARROWS = 12;
// The rows that a search found are named if they are no more than this many.
const MAX_NAMED_MATCHES = 20;
const BROWN = "#8c2d04";
const FONT_SIZE = 11;
const LINE_HEIGHT = 14;
const LONGEST_NAME = 28;
// The sides of its point on which a name is tried, the best first.
const SIDES = [[1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, 1], [1, -1], [-1, -1]];
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;

// So many of these variables: those that load most on the chosen components, which take turns.
export function leading(candidates, count) {
  const rankings = distinctComponents().map((component) => {
    const loadings = variables.loadings[component];
    return candidates.toSorted((a, b) => Math.abs(loadings[b]) - Math.abs(loadings[a]));
  });
  const picked = new Set();
  for (let rank = 0; rank < Math.min(count, candidates.length); rank++) {
    for (const ranking of rankings) picked.add(ranking[rank]);
  }
  return [...picked].slice(0, count);
}

// The factor, to two digits, that takes the longest of these arrows almost as far out as the outer rows.
function stretchFor(tips) {
  const placeOf = placeOfRows();
  const distances = Float64Array.from(everyRow, (row) => Math.hypot(...placeOf(row))).sort();
  const radius = distances[Math.floor(0.98 * distances.length)];
  const longest = Math.max(...tips.map((tip) => Math.hypot(...tip)));
  return Number(((0.85 * radius) / longest).toPrecision(2)) || 1;
}

// The leading variables' marks. An arrow is the loadings times `stretch`, and a category lies at the mean of its rows.
export function variableMarks() {
  if (!state.arrows || view.positions) return { marks: [] };
  const onAxes = components();
  const numeric = leading(everyVariable.slice(0, variables.nNumbers), N_ARROWS);
  const tips = numeric.map((variable) => onAxes.map((component) => variables.loadings[component][variable]));
  const stretch = tips.length ? stretchFor(tips) : null;
  const arrows = numeric.map((variable, i) => ({
    text: variables.names[variable],
    place: tips[i].map((loading) => stretch * loading),
    color: BROWN,
    isArrow: true,
  }));
  const squares = leading(everyVariable.slice(variables.nNumbers), N_ARROWS).map((variable) => ({
    text: variables.names[variable],
    place: onAxes.map((component) => variables.centres[component][variable - variables.nNumbers]),
    color: "#000",
    isCategory: true,
  }));
  return { marks: [...arrows, ...squares], stretch };
}

// The rows in view that lie furthest from the origin, of the selection if there is one.
function outermost(placeOf, isInView) {
  const candidates = state.selection ? [...state.selection] : everyRow;
  return candidates
    .filter((row) => isInView(placeOf(row)))
    .map((row) => ({ row, distance: Math.hypot(...placeOf(row)) }))
    .sort((a, b) => b.distance - a.distance)
    .slice(0, MAX_NAMED)
    .map(({ row }) => row);
}

// The marks of the rows to name. The chosen row and those found come first, since later names may find no room.
export function rowMarks(isInView = () => true) {
  const placeOf = placeOfRows();
  const rows = [];
  if (state.chosen !== null) rows.push(state.chosen);
  if (state.matches.length <= MAX_NAMED_MATCHES) rows.push(...state.matches);
  if (state.named) rows.push(...outermost(placeOf, isInView));
  return [...new Set(rows)].map((row) => {
    const hasRing = row === state.chosen || state.matches.includes(row);
    return { text: view.names[row], place: placeOf(row), color: INK, clearance: hasRing ? 7 : 0 };
  });
}

function boxAround([x, y], halfWidth, halfHeight) {
  return { left: x - halfWidth, right: x + halfWidth, bottom: y - halfHeight, top: y + halfHeight };
}

function overlap(a, b) {
  const overlapAcross = a.left < b.right && a.right > b.left;
  return overlapAcross && a.bottom < b.top && a.top > b.bottom;
}

function fitsIn(box, [width, height]) {
  const fitsAcross = box.left >= 0 && box.right <= width;
  return fitsAcross && box.bottom >= 0 && box.top <= height;
}

// The sides to try for a mark's name. An arrow's goes beyond or beside its tip.
function sidesFor({ isArrow, place: [x, y] }) {
  if (!isArrow) return SIDES;
  const alongArrow = ([dx, dy]) => (dx * x + dy * y) / Math.hypot(dx, dy);
  return SIDES.toSorted((a, b) => alongArrow(b) - alongArrow(a)).slice(0, 5);
}

// The first spot for a name that lies in the plot and clear of the obstacles: its shift from the point, and its box.
function freeSpot(mark, name, obstacles, size) {
  const { pixel, clearance = 0 } = mark;
  const halfWidth = ruler.measureText(name).width / 2 + 1;
  const halfHeight = LINE_HEIGHT / 2;
  for (const [dx, dy] of sidesFor(mark)) {
    const space = dx && dy ? 3.5 : 6;
    const xshift = dx * (halfWidth + clearance + space);
    const yshift = dy * (halfHeight + clearance + space);
    const box = boxAround([pixel[0] + xshift, pixel[1] + yshift], halfWidth, halfHeight);
    if (fitsIn(box, size) && !obstacles.some((obstacle) => overlap(box, obstacle))) return { xshift, yshift, box };
  }
  return null;
}

function arrowAnnotation({ place: [x, y], color }) {
  return { x, y, ax: 0, ay: 0, axref: "x", ayref: "y", text: "", arrowhead: 2, arrowwidth: 1.2, arrowcolor: color };
}

function textAnnotation({ place: [x, y], color }, text) {
  return { x, y, text, showarrow: false, font: { size: FONT_SIZE, color } };
}

// Plotly's annotations for the marks in view, and the number of names that found no room.
// `toPixels` takes a place to a point in a plot of this size, from its lower left corner.
export function annotationsOf(marks, toPixels, size) {
  const inView = marks
    .map((mark) => ({ ...mark, pixel: toPixels(mark.place) }))
    .filter(({ pixel }) => fitsIn(boxAround(pixel, 0, 0), size));
  const isVariable = (mark) => mark.isArrow || mark.isCategory;
  const pointBox = ({ pixel }) => boxAround(pixel, 3, 3);
  // A row's name keeps off every marked point, and a variable's only off those of variables.
  const allPoints = inView.map(pointBox);
  const variablePoints = inView.filter(isVariable).map(pointBox);
  const taken = [];
  const annotations = [];
  for (const mark of inView) {
    if (mark.isArrow) annotations.push(arrowAnnotation(mark));
    if (mark.isCategory) annotations.push(textAnnotation(mark, "■"));
    const name = short(mark.text, LONGEST_NAME);
    const points = isVariable(mark) ? variablePoints : allPoints;
    const spot = freeSpot(mark, name, [...taken, ...points], size);
    if (!spot) continue;
    taken.push(spot.box);
    const style = { xshift: spot.xshift, yshift: spot.yshift, borderpad: 0, bgcolor: "rgba(255,255,255,0.6)" };
    annotations.push({ ...textAnnotation(mark, escaped(name)), ...style });
  }
  return { annotations, nHidden: inView.length - taken.length };
}

// A trace through these places. A null among them breaks the line.
function traceThrough(places, properties) {
  const [x, y, z] = [0, 1, 2].map((axis) => places.map((place) => place?.[axis] ?? null));
  return { type: "scatter3d", hoverinfo: "skip", showlegend: false, x, y, z, ...properties };
}

// The marks in three dimensions, where they are traces: one of lines for the arrows, and one of texts.
export function tracesIn3D(marks) {
  if (!marks.length) return [];
  const shafts = marks.filter((mark) => mark.isArrow).flatMap(({ place }) => [[0, 0, 0], place, null]);
  const lines = traceThrough(shafts, { mode: "lines", line: { color: BROWN, width: 3 } });
  const texts = traceThrough(marks.map((mark) => mark.place), {
    mode: "text",
    text: marks.map((mark) => escaped(short(mark.text, LONGEST_NAME))),
    textfont: { size: FONT_SIZE, color: marks.map((mark) => mark.color) },
  });
  return [lines, texts];
}
