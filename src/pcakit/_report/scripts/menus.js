// The menus and boxes above the plot. The id of each is its key in the state.
import { colorings } from "colorings.js";
import { view } from "data.js";
import { byId, make, short } from "dom.js";
import { change, follow, hasWebGL, is3D, state } from "state.js";

const PICKERS = ["x", "y", "z", "color", "arrows", "named", "drag"];
const DRAGS_2D = { still: "scrolls the page", zoom: "zooms", lasso: "selects", pan: "moves" };
const DRAGS_3D = { still: "scrolls the page", zoom: "turns" };

const valueProperty = (picker) => (picker.type === "checkbox" ? "checked" : "value");

function offerComponents() {
  byId("z").add(new Option("none", ""));
  for (const id of ["x", "y", "z"]) {
    byId(id).append(...view.axes.map((title, component) => new Option(title, component)));
  }
  for (const id of ["x", "y", "arrows"]) byId(id).parentNode.hidden = view.axes.length < 2;
  byId("z").parentNode.hidden = view.axes.length < 3 || !hasWebGL;
}

function offerColorings() {
  byId("color").add(new Option("none", ""));
  for (const section of new Set(colorings.map((coloring) => coloring.section))) {
    const members = colorings.filter((coloring) => coloring.section === section);
    const options = members.map(({ name, key }) => new Option(short(name, 60), key));
    byId("color").append(make("optgroup", { label: section }, ...options));
  }
}

function showState() {
  const drags = Object.entries(is3D() ? DRAGS_3D : DRAGS_2D);
  byId("drag").replaceChildren(...drags.map(([value, text]) => new Option(text, value)));
  for (const picker of PICKERS.map(byId)) picker[valueProperty(picker)] = state[picker.id];
  if (!byId("drag").value) byId("drag").value = "zoom";
}

export function start() {
  offerComponents();
  offerColorings();
  follow(["z"], showState);
  window.addEventListener("pageshow", () => setTimeout(showState));
  byId("pickers").onchange = ({ target }) => change({ [target.id]: target[valueProperty(target)] });
}
