// The groups, as buttons that select their rows. It lies outside the plot, so it can take any room that it needs.
import { everyRow } from "data.js";
import { button, byId, make, short } from "dom.js";
import { SHAPES } from "picture.js";
import { change, coloring, follow, state } from "state.js";
import { symbolOf } from "traces.js";

let pressed = null; // the group, and the selection that it made

function swatch(shape, color) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "-7 -7 14 14");
  path.setAttribute("d", shape);
  path.setAttribute("fill", color);
  svg.append(path);
  return svg;
}

const isPressed = (group) => pressed?.group === group && pressed.key === state.color && pressed.selection === state.selection;

function entry(by, name, group) {
  const toggle = () => {
    const selection = isPressed(group) ? null : new Set(everyRow.filter((row) => by.group(row) === group));
    pressed = { group, selection, key: by.key };
    if (selection?.size !== 0) change({ selection });
  };
  const own = button(short(name, 60), toggle);
  own.prepend(swatch(SHAPES[symbolOf(by.legend, group)], by.legend.colors[group]));
  return own;
}

export function start() {
  const legend = byId("legend");
  follow("color z", () => {
    const by = coloring();
    legend.replaceChildren(...(by?.legend ? [make("b", {}, short(by.name, 60)), ...by.legend.groups.map((name, group) => entry(by, name, group))] : []));
  });
  follow("color z selection", () => {
    legend.querySelectorAll("button").forEach((own, group) => own.setAttribute("aria-pressed", Boolean(state.selection) && isPressed(group)));
  });
}
