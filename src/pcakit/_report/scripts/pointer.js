// Pointing at a row: a tip on hovering, and choosing it by a click.
import { columns, verdict } from "columns.js";
import { MAX_MARKED, drivers, everyRow, sure, view } from "data.js";
import { byId, make } from "dom.js";
import { area, plot, ranges } from "scatter.js";
import { change, coordinates, currentColoring, distinctComponents, is3D, state } from "state.js";

// Lengths in pixels: how far from a point a mouse and a finger may be, and how near they are when on it.
const MOUSE_REACH = 14;
const TOUCH_REACH = 24;
const ON_POINT = 7;
// A press that moves this far is a drag.
const MIN_DRAG = 5;
const TIP_OFFSET = 14;

const frame = byId("frame");
const tip = byId("tip");
// The row under the pointer in three dimensions, where Plotly finds it.
let hoveredIn3D = null;
// The pointer's last move over the plot, and its press while that lasts.
let lastMove = null;
let lastPress = null;

// How many pixels nearer than its neighbours a point counts, so that one which stands out can be pointed at.
function priority(row) {
  const isMarkedMatch = state.matches.length <= MAX_MARKED && state.matches.includes(row);
  if (sure.has(row) || row === state.chosen || isMarkedMatch) return 7;
  const coloring = currentColoring();
  if (coloring?.lastOnTop && coloring.group(row)) return 5;
  if (state.selection?.has(row)) return 3;
  return drivers.has(row) ? 1 : 0;
}

// The row nearest to the pointer, or null if none is within reach.
function nearest({ clientX, clientY }, reach) {
  if (is3D()) return hoveredIn3D;
  const box = area();
  const [[left, right], [bottom, top]] = ranges();
  const [across, up] = coordinates();
  const x = clientX - box.left;
  const y = box.bottom - clientY;
  const xScale = box.width / (right - left);
  const yScale = box.height / (top - bottom);
  let bestRow = null;
  let bestDistance = reach;
  for (const row of everyRow) {
    const dx = (across[row] - left) * xScale - x;
    const dy = (up[row] - bottom) * yScale - y;
    if (dx * dx + dy * dy > reach * reach) continue;
    let distance = Math.hypot(dx, dy);
    if (distance < ON_POINT) distance -= priority(row);
    if (distance < bestDistance) {
      bestRow = row;
      bestDistance = distance;
    }
  }
  return bestRow;
}

function tipContents(row) {
  const lines = [];
  if (view.thumbnails) lines.push(make("img", { src: view.thumbnails[row], alt: "", height: 72 }));
  const coloring = currentColoring();
  if (coloring && coloring.section !== "Findings") lines.push(`${coloring.name}: ${coloring.text(row) || "missing"}`);
  for (const component of distinctComponents()) {
    lines.push(`${view.components[component]}: ${columns.scores[component].text(row)}`);
  }
  if (verdict(row)) lines.push(verdict(row));
  return [make("b", {}, view.names[row]), ...lines.map((line) => make("div", {}, line))];
}

// Shows a row's tip to the right of the pointer, or to its left where it would not fit. For null, hides the tip.
function showTip(row, { clientX, clientY }) {
  tip.hidden = row === null;
  if (row === null) return;
  const box = frame.getBoundingClientRect();
  tip.replaceChildren(...tipContents(row));
  const x = clientX - box.left;
  const y = clientY - box.top;
  const fitsToRight = x + TIP_OFFSET + tip.offsetWidth <= box.width;
  const left = fitsToRight ? x + TIP_OFFSET : x - TIP_OFFSET - tip.offsetWidth;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.max(0, y - tip.offsetHeight / 2)}px`;
}

function updateTip() {
  if (!lastMove) return;
  const isHovering = !lastMove.buttons && lastMove.pointerType !== "touch";
  showTip(isHovering ? nearest(lastMove, MOUSE_REACH) : null, lastMove);
}

function onMove(event) {
  lastMove = event;
  updateTip();
}

function onLeave() {
  lastMove = null;
  tip.hidden = true;
}

function onHoverIn3D(row) {
  hoveredIn3D = row;
  updateTip();
}

function onPress(event) {
  lastPress = event;
}

function onRelease(event) {
  if (!lastPress) return;
  const moved = Math.hypot(event.clientX - lastPress.clientX, event.clientY - lastPress.clientY);
  lastPress = null;
  if (moved >= MIN_DRAG) return;
  const row = nearest(event, event.pointerType === "touch" ? TOUCH_REACH : MOUSE_REACH);
  if (row !== null) setTimeout(() => change({ chosen: row }));
}

export function start() {
  frame.addEventListener("pointermove", onMove, { capture: true });
  frame.addEventListener("pointerleave", onLeave);
  plot.on("plotly_hover", ({ points }) => onHoverIn3D(points[0].customdata ?? null));
  plot.on("plotly_unhover", () => onHoverIn3D(null));
  frame.addEventListener("pointerdown", onPress, { capture: true });
  // Plotly covers the page during a drag, so the release is heard on the window.
  window.addEventListener("pointerup", onRelease, { capture: true });
}
