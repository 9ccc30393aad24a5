// What the reader has chosen. The page is drawn from this alone, and Back brings it back.
import { colorings, everyRow, view } from "data.js";

export const hasWebGL = Boolean(document.createElement("canvas").getContext("webgl"));
export const MOST_NAMED = 60;
const KEPT = ["x", "y", "z", "color", "arrows", "named", "drag", "chosen"];

export const state = {
  x: "0",
  y: view.axes.length > 1 ? "1" : "0",
  z: "",
  color: view.opening === null ? "" : `label ${view.opening}`,
  arrows: false,
  named: everyRow.length <= MOST_NAMED,
  drag: matchMedia("(pointer: coarse)").matches ? "still" : "zoom",
  chosen: null, // one row
  selection: null, // a set of rows
  found: [], // by the search
  ...(history.state?.page === view.stamp ? history.state.kept : {}),
};

const listeners = [];

// The listener is called after a change to any of these keys.
export function follow(keys, listener, alsoNow = true) {
  listeners.push([keys.split(" "), listener]);
  return alsoNow && listener();
}

export function change(values) {
  Object.assign(state, values);
  if (KEPT.some((key) => key in values)) {
    history.replaceState({ page: view.stamp, kept: Object.fromEntries(KEPT.map((key) => [key, state[key]])) }, "");
  }
  for (const [keys, listener] of listeners) if (keys.some((key) => key in values)) listener();
}

export const coloring = () => colorings.find(({ key }) => key === state.color);
export const isDeep = () => state.z !== "" && hasWebGL;
export const components = () => [state.x, state.y, ...(isDeep() ? [state.z] : [])].map(Number);

// A single component is drawn against the rows' order.
export function axes() {
  const found = components().map((at) => ({ title: view.axes[at], values: view.scores[at] }));
  return view.positions ? [{ title: "Row", values: view.positions }, found[1]] : found;
}
