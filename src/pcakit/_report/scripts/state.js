// What the reader has chosen. The page is drawn from this alone, and Back brings it back.
import { colorings } from "colorings.js";
import { everyRow, view } from "data.js";

export const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
export const MAX_NAMED = 60;
// The keys that the browser's history keeps.
const KEPT = ["x", "y", "z", "color", "arrows", "named", "drag", "chosen"];

export const state = {
  // The components on the axes, as the menus spell them.
  x: "0",
  y: view.axes.length > 1 ? "1" : "0",
  z: "",
  color: view.opening === null ? "" : `label ${view.opening}`,
  arrows: false,
  named: everyRow.length <= MAX_NAMED,
  drag: matchMedia("(pointer: coarse)").matches ? "still" : "zoom",
  chosen: null, // one row
  selection: null, // a set of rows
  matches: [], // the rows that the search found
};
if (history.state?.page === view.stamp) Object.assign(state, history.state.kept);

const listeners = [];

// Calls the listener after each change to any of these keys. The key "view" changes when the reader zooms or pans.
export function onChange(keys, listener) {
  listeners.push({ keys, listener });
}

// Calls the listener now, returning what it returns, and again after each change to any of these keys.
export function follow(keys, listener) {
  onChange(keys, listener);
  return listener();
}

export function change(values) {
  Object.assign(state, values);
  const isChanged = (key) => key in values;
  if (KEPT.some(isChanged)) {
    const kept = Object.fromEntries(KEPT.map((key) => [key, state[key]]));
    history.replaceState({ page: view.stamp, kept }, "");
  }
  for (const { keys, listener } of listeners) {
    if (keys.some(isChanged)) listener();
  }
}

export const currentColoring = () => colorings.find(({ key }) => key === state.color);
export const is3D = () => state.z !== "" && hasWebGL;

// The component on each axis.
export function components() {
  const choices = is3D() ? [state.x, state.y, state.z] : [state.x, state.y];
  return choices.map(Number);
}

export const distinctComponents = () => [...new Set(components())];

// Each axis's title, and the rows' values along it. A single component is drawn against the rows' order.
export function axes() {
  const ofComponents = components().map((component) => ({
    title: view.axes[component],
    values: view.scores[component],
  }));
  if (view.positions) return [{ title: "Row", values: view.positions }, ofComponents[1]];
  return ofComponents;
}

// For each axis, the rows' values along it.
export const coordinates = () => axes().map(({ values }) => values);

// A function that gives a row's place on the present axes.
export function placeOfRows() {
  const alongAxes = coordinates();
  return (row) => alongAxes.map((values) => values[row]);
}
