// The menus, and the start of every other part.
import { colorings, view } from "data.js";
import { byId, make, short } from "dom.js";
import * as files from "files.js";
import * as legend from "legend.js";
import * as loadings from "loadings.js";
import * as pointer from "pointer.js";
import * as rows from "rows.js";
import * as scatter from "scatter.js";
import { change, follow, hasWebGL, isDeep, state } from "state.js";
import * as why from "why.js";

const PICKERS = ["x", "y", "z", "color", "arrows", "named", "drag"];
const FLAT = { still: "scrolls the page", zoom: "zooms", lasso: "selects", pan: "moves" }, DEEP = { still: "scrolls the page", zoom: "turns" };

byId("z").add(new Option("none", ""));
for (const id of "xyz") byId(id).append(...view.axes.map((name, at) => new Option(name, at)));
byId("color").add(new Option("none", ""));
for (const label of new Set(colorings.map(({ kind }) => kind))) {
  const options = colorings.filter(({ kind }) => kind === label).map(({ name, key }) => new Option(short(name, 60), key));
  byId("color").append(make("optgroup", { label }, ...options));
}
for (const id of ["x", "y", "arrows"]) byId(id).parentNode.hidden = view.axes.length < 2;
byId("z").parentNode.hidden = view.axes.length < 3 || !hasWebGL;

function showState() {
  byId("drag").replaceChildren(...Object.entries(isDeep() ? DEEP : FLAT).map(([value, text]) => new Option(text, value)));
  for (const id of PICKERS) byId(id)[byId(id).type === "checkbox" ? "checked" : "value"] = state[id];
  if (!byId("drag").value) byId("drag").value = "zoom";
}

follow("z", showState);
window.addEventListener("pageshow", () => setTimeout(showState));
byId("pickers").onchange = ({ target }) => change({ [target.id]: target.type === "checkbox" ? target.checked : target.value });

await scatter.start();
performance.mark("plotted");
for (const part of [pointer, legend, why, loadings]) part.start();
files.start(rows.start(), scatter.asImage, loadings.asImage);

// Plotly does not follow the paper's size by itself. These fit both A4 and Letter.
for (const [event, main, bars] of [["beforeprint", { width: 660, height: 480 }, { width: 420, height: 280 }], ["afterprint", {}, {}]]) {
  window.addEventListener(event, () => {
    scatter.resize(main);
    loadings.resize(bars);
  });
}
document.body.dataset.ready = "true";
