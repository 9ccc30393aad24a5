// The main plot: drawing it, and keeping the reader's view of it.
import { everyRow, sure, view } from "data.js";
import { byId, counted, plain, short } from "dom.js";
import { annotations, rowMarks, tracesInDepth, variableMarks } from "names.js";
import { picture } from "picture.js";
import { axes, change, coloring, components, follow, isDeep, state } from "state.js";
import { INK, MOST_AS_SVG, traces } from "traces.js";

export const plot = byId("scores");
export const FONT = { family: getComputedStyle(document.body).fontFamily, size: 13, color: INK };
const HELP = {
  still: "Tap a point for its row. To zoom or select, choose that under Dragging.",
  zoom: "Click a point for its row. Drag to zoom in, and double-click to zoom out.",
  lasso: "Drag round some points to select them.",
  pan: "Drag to move the view.",
  deep: "Drag to turn the cloud, and click a point for its row.",
};
const NAMED_IN_DEPTH = 12;
let viewOf = null, fixedSize = {}, onVariables = { marks: [] }, layers = [];

export const area = () => plot.querySelector(".nsewdrag").getBoundingClientRect();
export const ranges = () => [plot.layout.xaxis.range, plot.layout.yaxis.range];
const toPixels = (within, size) => (place) => within.map(([low, high], at) => ((place[at] - low) / (high - low)) * size[at]);
export const isInView = (place) => ranges().every(([low, high], at) => place[at] >= low && place[at] <= high);

// The zoom and the camera stay for as long as the components do.
function layout(isNarrow) {
  const [xaxis, yaxis, zaxis] = axes().map(({ title }) => ({
    title: { text: title, standoff: 6 },
    automargin: true,
    gridcolor: "#eef1f4",
    zerolinecolor: "#1d253030",
    // Plotly draws its grid over a picture.
    showgrid: isDeep() || everyRow.length <= MOST_AS_SVG,
    ...(isDeep() ? { gridcolor: "#cfd6de", nticks: 5, tickfont: { size: 10 }, showspikes: false } : {}),
  }));
  const far = isNarrow ? 2.1 : 1.6, kept = viewOf === `${components()}` ? plot.layout : null;
  const camera = kept?.scene?.camera ?? { eye: { x: far, y: -far, z: 0.6 * far } };
  if (kept?.xaxis && !zaxis && !(kept.xaxis.autorange && kept.yaxis.autorange)) [xaxis.range, yaxis.range] = ranges().map((range) => [...range]);
  return {
    margin: { l: 0, r: 4, t: 10, b: 0 },
    font: { ...FONT, size: isNarrow ? 11 : 13 },
    showlegend: false,
    selections: [],
    hovermode: zaxis ? "closest" : false,
    autosize: !fixedSize.width,
    ...fixedSize,
    ...(zaxis
      ? { scene: { xaxis, yaxis, zaxis, camera, aspectmode: "data", dragmode: "turntable" } }
      : { xaxis, yaxis: { ...yaxis, scaleanchor: view.positions ? false : "x" }, dragmode: state.drag === "still" ? false : state.drag }),
  };
}

function caption(nHidden) {
  const { marks, stretch } = onVariables;
  return [
    stretch && `Arrows are the leading loadings × ${stretch}.`,
    marks.some((own) => own.isCategory) && "A square is the mean of a category's rows.",
    sure.size && "An orange ring marks a row too far out to be chance.",
    state.named && everyRow.length > (isDeep() ? NAMED_IN_DEPTH : rowMarks().length) && "The outermost rows in view are named.",
    nHidden && `No room for ${counted(nHidden, "name")}.`,
  ].filter(Boolean).join(" ");
}

// What depends on the ranges, once Plotly has settled those.
function finishing(element, ownLayers, density) {
  const within = [element.layout.xaxis.range, element.layout.yaxis.range], box = element.querySelector(".nsewdrag");
  const size = ["width", "height"].map((side) => +box.getAttribute(side)), rows = rowMarks(isInView), first = state.chosen === null ? 0 : 1;
  const { found, nHidden } = annotations([...rows.slice(0, first), ...onVariables.marks, ...rows.slice(first)], toPixels(within, size), size);
  return { nHidden, annotations: found, images: ownLayers.length ? [picture(ownLayers, within, size, density)] : [] };
}

function finish() {
  const { nHidden, ...more } = isDeep() ? {} : finishing(plot, layers, Math.min(2, devicePixelRatio));
  byId("caption").textContent = caption(nHidden);
  if (!isDeep() && (more.annotations.length || more.images.length || plot.layout.annotations?.length)) Plotly.relayout(plot, more);
}

function allTraces(isNarrow, mostAsSvg) {
  const found = traces(isNarrow, mostAsSvg), tips = onVariables.marks.map(({ place }) => place);
  if (isDeep()) found.data.push(...tracesInDepth([...onVariables.marks, ...rowMarks().slice(0, NAMED_IN_DEPTH)]));
  // Unseen points make room for the arrows and their names.
  else if (tips.length) found.data.push({ mode: "markers", x: tips.map(([x]) => 1.3 * x), y: tips.map(([, y]) => 1.1 * y), opacity: 0, showlegend: false });
  return found;
}

function draw() {
  const isNarrow = (fixedSize.width ?? plot.clientWidth) < 560;
  onVariables = variableMarks();
  byId("frame").classList.toggle("still", state.drag === "still");
  byId("help").textContent = HELP[isDeep() && state.drag !== "still" ? "deep" : state.drag];
  const found = allTraces(isNarrow), config = { responsive: true, displayModeBar: false, scrollZoom: false, showTips: false };
  const drawn = Plotly.react(plot, found.data, layout(isNarrow), config);
  [viewOf, layers] = [`${components()}`, found.layers];
  finish();
  return drawn;
}

function zoom(factor) {
  if (isDeep()) {
    const eye = Object.fromEntries(Object.entries(plot.layout.scene.camera.eye).map(([axis, own]) => [axis, own * factor]));
    return Plotly.relayout(plot, { "scene.camera": { ...plot.layout.scene.camera, eye } });
  }
  const [x, y] = ranges().map(([low, high], at) => {
    const middle = state.chosen === null ? (low + high) / 2 : axes()[at].values[state.chosen], half = ((high - low) / 2) * factor;
    return [middle - half, middle + half];
  });
  return Plotly.relayout(plot, { "xaxis.range": x, "yaxis.range": y });
}

// A figure apart, with Plotly's own legend below it, and as tall as that needs.
export async function asImage(format, scale) {
  const by = coloring(), names = by?.legend?.groups.map((own) => short(own, 40)) ?? [], width = 700;
  const entry = Math.min(width - 40, 45 + 7.5 * Math.max(0, ...names.map((own) => own.length)));
  const below = names.length ? 45 + 20 * Math.ceil(names.length / Math.max(1, Math.floor((width - 90) / entry))) : 0;
  const own = { ...layout(false), width, height: 520 + below, margin: { l: 60, r: 20, t: 15, b: 50 + below }, showlegend: Boolean(below) };
  own.legend = { orientation: "h", x: 0, y: -0.12, yanchor: "top", maxheight: 1, itemsizing: "constant", entrywidth: entry - 45, title: { text: plain(short(by?.name ?? "", 60)), side: "top" } };
  const titled = (nHidden) => ({ text: caption(nHidden).replace(/(.{90,}?\.) /g, "$1<br>"), font: { size: 9 }, x: 0, xref: "paper" });
  own.title = titled(0);
  if (own.title.text) own.margin.t = 45;
  const { data, layers: ownLayers } = allTraces(false, 20000), apart = document.createElement("div");
  data.filter((trace) => trace.showlegend).forEach((trace, at) => Object.assign(trace, { name: plain(names[at]) }, trace.x.length ? {} : { x: [null], y: [null] }));
  await Plotly.newPlot(apart, data, own);
  if (!isDeep()) {
    const { annotations: names, images, nHidden } = finishing(apart, ownLayers, 3);
    await Plotly.relayout(apart, { annotations: names, images, title: titled(nHidden) });
  }
  return Plotly.toImage(apart, { format, scale, width, height: own.height }).finally(() => Plotly.purge(apart));
}

export function resize(size) {
  fixedSize = size;
  draw();
  if (!size.width) Plotly.Plots.resize(plot);
}

export async function start() {
  await follow("x y z color arrows named drag chosen selection found", draw);
  plot.on("plotly_relayout", (changed) => {
    if (Object.keys(changed).some((key) => /range|autosize/.test(key))) change({ view: true });
  });
  follow("view", finish, false);
  plot.on("plotly_selected", (event) => {
    const rows = event?.lassoPoints ? inside(event.lassoPoints) : [];
    if (rows.length) change({ selection: new Set(rows) });
  });
  byId("closer").onclick = () => zoom(0.6);
  byId("further").onclick = () => zoom(1 / 0.6);
  byId("reset").onclick = () => {
    viewOf = null;
    draw();
    change({ view: true });
  };
}

// By the even-odd rule, and of every row, drawn or not.
function inside({ x, y }) {
  const [across, up] = axes().map(({ values }) => values);
  return everyRow.filter((row) => x.reduce((isIn, _, at) => {
    const next = (at + 1) % x.length, crosses = y[at] > up[row] !== y[next] > up[row];
    return isIn !== (crosses && across[row] < x[at] + ((x[next] - x[at]) * (up[row] - y[at])) / (y[next] - y[at]));
  }, false));
}
