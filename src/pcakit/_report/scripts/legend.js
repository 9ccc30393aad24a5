// The groups, as buttons that select their rows. It lies outside the plot, so it can take any room that it needs.
import { everyRow } from "data.js";
import { button, byId, make, short } from "dom.js";
import { SHAPES } from "picture.js";
import { change, currentColoring, follow, state } from "state.js";
import { symbolOf } from "traces.js";

const SVG = "http://www.w3.org/2000/svg";
// The last button that was pressed: its group, its colouring's key, and the selection that it made.
let pressed = null;

function swatch(shape, color) {
  const path = document.createElementNS(SVG, "path");
  path.setAttribute("d", shape);
  path.setAttribute("fill", color);
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "-7 -7 14 14");
  svg.append(path);
  return svg;
}

function isPressed(group) {
  return pressed?.group === group && pressed.key === state.color && pressed.selection === state.selection;
}

function toggle(coloring, group) {
  const selection = isPressed(group) ? null : new Set(everyRow.filter((row) => coloring.group(row) === group));
  pressed = { group, selection, key: coloring.key };
  if (selection === null || selection.size > 0) change({ selection });
}

function groupButton(coloring, name, group) {
  const element = button(short(name, 60), () => toggle(coloring, group));
  element.prepend(swatch(SHAPES[symbolOf(coloring.legend, group)], coloring.legend.colors[group]));
  return element;
}

function contents(coloring) {
  if (!coloring?.legend) return [];
  const buttons = coloring.legend.groups.map((name, group) => groupButton(coloring, name, group));
  return [make("b", {}, short(coloring.name, 60)), ...buttons];
}

export function start() {
  const legend = byId("legend");
  follow(["color", "z"], () => legend.replaceChildren(...contents(currentColoring())));
  follow(["color", "z", "selection"], () => {
    for (const [group, element] of legend.querySelectorAll("button").entries()) {
      element.setAttribute("aria-pressed", Boolean(state.selection) && isPressed(group));
    }
  });
}
