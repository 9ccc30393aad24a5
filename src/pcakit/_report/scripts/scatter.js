// The main plot: drawing it, and keeping the reader's view of it.
import { everyRow, sure, view } from "data.js";
import { byId, counted, escaped, short } from "dom.js";
import { annotationsOf, rowMarks, tracesIn3D, variableMarks } from "names.js";
import { picture } from "picture.js";
import { axes, change, components, coordinates, currentColoring, follow, is3D, onChange, state } from "state.js";
import { INK, MAX_AS_SVG, pointTraces } from "traces.js";

export const plot = byId("scores");
export const FONT = { family: getComputedStyle(document.body).fontFamily, size: 13, color: INK };
// What dragging does, for each choice in the menu.
const HELP = {
  still: "Tap a point for its row. To zoom or select, choose that under Dragging.",
  zoom: "Click a point for its row. Drag to zoom in, and double-click to zoom out.",
  lasso: "Drag round some points to select them.",
  pan: "Drag to move the view.",
};
const HELP_3D = "Drag to turn the cloud, and click a point for its row.";
const NAMED_IN_3D = 12;
// A plot of fewer pixels across is laid out for a phone.
const SMALL_WIDTH = 560;
const ZOOM_STEP = 0.6;
const SAVED_WIDTH = 700;
// In a saved figure, up to this many points stay shapes.
const MAX_SAVED_AS_SVG = 20000;

// The components that were last drawn, as text; or null, to start again from the whole view.
let drawnComponents = null;
// The layers of points that were last drawn as a picture.
let drawnLayers = [];
// The variables' marks that were last drawn, and the stretch of their arrows.
let biplot = { marks: [] };
// The width and the height while the page is printed.
let fixedSize = {};

// The element that covers the area between a plot's axes.
const areaOf = (element) => element.querySelector(".nsewdrag");
const rangesOf = (element) => [element.layout.xaxis.range, element.layout.yaxis.range];
export const area = () => areaOf(plot).getBoundingClientRect();
export const ranges = () => rangesOf(plot);
export const isInView = (place) => ranges().every(([low, high], axis) => place[axis] >= low && place[axis] <= high);

function axisLayout({ title }) {
  const common = { title: { text: title, standoff: 6 }, automargin: true, zerolinecolor: "#1d253030" };
  if (is3D()) {
    return { ...common, showgrid: true, gridcolor: "#cfd6de", nticks: 5, tickfont: { size: 10 }, showspikes: false };
  }
  // Plotly would draw its grid over a picture of the points.
  return { ...common, showgrid: everyRow.length <= MAX_AS_SVG, gridcolor: "#eef1f4" };
}

// Plotly's layout. The zoom and the camera stay for as long as the components do.
function layout({ isSmall }) {
  const [xaxis, yaxis, zaxis] = axes().map(axisLayout);
  const previous = drawnComponents === String(components()) ? plot.layout : null;
  const common = {
    margin: { l: 0, r: 4, t: 10, b: 0 },
    font: { ...FONT, size: isSmall ? 11 : 13 },
    showlegend: false,
    selections: [],
    autosize: !fixedSize.width,
    ...fixedSize,
  };
  if (zaxis) {
    const distance = isSmall ? 2.1 : 1.6;
    const camera = previous?.scene?.camera ?? { eye: { x: distance, y: -distance, z: 0.6 * distance } };
    const scene = { xaxis, yaxis, zaxis, camera, aspectmode: "data", dragmode: "turntable" };
    return { ...common, hovermode: "closest", scene };
  }
  const isZoomed = previous?.xaxis && !(previous.xaxis.autorange && previous.yaxis.autorange);
  if (isZoomed) [xaxis.range, yaxis.range] = ranges().map((range) => [...range]);
  yaxis.scaleanchor = view.positions ? false : "x";
  return { ...common, hovermode: false, xaxis, yaxis, dragmode: state.drag === "still" ? false : state.drag };
}

function caption(nHidden) {
  const sentences = [];
  if (biplot.stretch) sentences.push(`Arrows are the leading loadings × ${biplot.stretch}.`);
  if (biplot.marks.some((mark) => mark.isCategory)) sentences.push("A square is the mean of a category's rows.");
  if (sure.size) sentences.push("An orange ring marks a row too far out to be chance.");
  if (state.named) {
    const nNamed = is3D() ? NAMED_IN_3D : rowMarks().length;
    if (nNamed < everyRow.length) sentences.push("The outermost rows in view are named.");
  }
  if (nHidden) sentences.push(`No room for ${counted(nHidden, "name")}.`);
  return sentences.join(" ");
}

// The names and the picture of the points for a flat plot. They can be made only once Plotly has settled its ranges.
function overlays(element, layers, pixelRatio) {
  const limits = rangesOf(element);
  const size = ["width", "height"].map((side) => Number(areaOf(element).getAttribute(side)));
  const toPixels = (place) => limits.map(([low, high], axis) => ((place[axis] - low) / (high - low)) * size[axis]);
  // Earlier names get the better spots: the chosen row's, then the variables', then the other rows'.
  const ofRows = rowMarks(isInView);
  const nChosen = state.chosen === null ? 0 : 1;
  const marks = [...ofRows.slice(0, nChosen), ...biplot.marks, ...ofRows.slice(nChosen)];
  const { annotations, nHidden } = annotationsOf(marks, toPixels, size);
  const images = layers.length ? [picture(layers, limits, size, pixelRatio)] : [];
  return { annotations, images, nHidden };
}

function drawOverlaysAndCaption() {
  if (is3D()) {
    byId("caption").textContent = caption(0);
    return;
  }
  const { annotations, images, nHidden } = overlays(plot, drawnLayers, Math.min(2, devicePixelRatio));
  byId("caption").textContent = caption(nHidden);
  const hasOldNames = plot.layout.annotations?.length;
  if (annotations.length || images.length || hasOldNames) Plotly.relayout(plot, { annotations, images });
}

function allTraces(options) {
  const { traces, layers } = pointTraces(options);
  if (is3D()) {
    traces.push(...tracesIn3D([...biplot.marks, ...rowMarks().slice(0, NAMED_IN_3D)]));
  } else if (biplot.marks.length) {
    // Unseen points make room for the arrows and their names.
    const x = biplot.marks.map(({ place }) => 1.3 * place[0]);
    const y = biplot.marks.map(({ place }) => 1.1 * place[1]);
    traces.push({ mode: "markers", x, y, opacity: 0, showlegend: false });
  }
  return { traces, layers };
}

function draw() {
  const isSmall = (fixedSize.width ?? plot.clientWidth) < SMALL_WIDTH;
  const isStill = state.drag === "still";
  biplot = variableMarks();
  byId("frame").classList.toggle("still", isStill);
  byId("help").textContent = is3D() && !isStill ? HELP_3D : HELP[state.drag];
  const { traces, layers } = allTraces({ isSmall, maxAsSvg: MAX_AS_SVG });
  const config = { responsive: true, displayModeBar: false, scrollZoom: false, showTips: false };
  const drawing = Plotly.react(plot, traces, layout({ isSmall }), config);
  drawnComponents = String(components());
  drawnLayers = layers;
  drawOverlaysAndCaption();
  return drawing;
}

// Scales the view by a factor. A flat plot is centred on the chosen row, if there is one.
function zoom(factor) {
  if (is3D()) {
    const { camera } = plot.layout.scene;
    const eye = { x: camera.eye.x * factor, y: camera.eye.y * factor, z: camera.eye.z * factor };
    return Plotly.relayout(plot, { "scene.camera": { ...camera, eye } });
  }
  const [xRange, yRange] = ranges().map(([low, high], axis) => {
    const middle = state.chosen === null ? (low + high) / 2 : coordinates()[axis][state.chosen];
    const half = ((high - low) / 2) * factor;
    return [middle - half, middle + half];
  });
  return Plotly.relayout(plot, { "xaxis.range": xRange, "yaxis.range": yRange });
}

// The caption as the title of a saved figure, with a new line after the sentence that fills one.
function savedTitle(nHidden) {
  return { text: caption(nHidden).replace(/(.{90,}?\.) /g, "$1<br>"), font: { size: 9 }, x: 0, xref: "paper" };
}

// The layout of a saved figure. It has Plotly's own legend below it, and is as tall as that needs.
function savedLayout(legendTitle, groups) {
  const longest = Math.max(0, ...groups.map((name) => name.length));
  const entryWidth = Math.min(SAVED_WIDTH - 40, 45 + 7.5 * longest);
  const entriesAcross = Math.max(1, Math.floor((SAVED_WIDTH - 90) / entryWidth));
  const legendHeight = groups.length ? 45 + 20 * Math.ceil(groups.length / entriesAcross) : 0;
  const title = savedTitle(0);
  return {
    ...layout({ isSmall: false }),
    width: SAVED_WIDTH,
    height: 520 + legendHeight,
    margin: { l: 60, r: 20, t: title.text ? 45 : 15, b: 50 + legendHeight },
    title,
    showlegend: groups.length > 0,
    legend: {
      orientation: "h",
      x: 0,
      y: -0.12,
      yanchor: "top",
      maxheight: 1,
      itemsizing: "constant",
      entrywidth: entryWidth - 45,
      title: { text: escaped(short(legendTitle, 60)), side: "top" },
    },
  };
}

// The URL of an image of the plot, which is drawn anew off the page.
export async function asImage(format, scale) {
  const coloring = currentColoring();
  const groups = coloring?.legend?.groups.map((name) => short(name, 40)) ?? [];
  const figureLayout = savedLayout(coloring?.name ?? "", groups);
  const { traces, layers } = allTraces({ isSmall: false, maxAsSvg: MAX_SAVED_AS_SVG });
  for (const [group, trace] of traces.filter(({ showlegend }) => showlegend).entries()) {
    trace.name = escaped(groups[group]);
    // Plotly would leave a trace with no points out of the legend.
    if (!trace.x.length) Object.assign(trace, { x: [null], y: [null] });
  }
  const figure = document.createElement("div");
  await Plotly.newPlot(figure, traces, figureLayout);
  if (!is3D()) {
    const { annotations, images, nHidden } = overlays(figure, layers, 3);
    await Plotly.relayout(figure, { annotations, images, title: savedTitle(nHidden) });
  }
  const options = { format, scale, width: SAVED_WIDTH, height: figureLayout.height };
  return Plotly.toImage(figure, options).finally(() => Plotly.purge(figure));
}

// Fixes the width and the height or, given neither, follows the page again.
export function resize(size) {
  fixedSize = size;
  draw();
  if (!size.width) Plotly.Plots.resize(plot);
}

// Whether a point lies in a polygon, by the even-odd rule: a ray to the right crosses an odd number of its edges.
function isInPolygon(pointX, pointY, { x, y }) {
  let isInside = false;
  for (let from = 0; from < x.length; from++) {
    const to = (from + 1) % x.length;
    const spansPoint = (y[from] > pointY) !== (y[to] > pointY);
    if (!spansPoint) continue;
    const crossingX = x[from] + ((x[to] - x[from]) * (pointY - y[from])) / (y[to] - y[from]);
    if (pointX < crossingX) isInside = !isInside;
  }
  return isInside;
}

// Selects every row within the lasso. Plotly would know only of those that it drew itself.
function selectInLasso(event) {
  if (!event?.lassoPoints) return;
  const [across, up] = coordinates();
  const rows = everyRow.filter((row) => isInPolygon(across[row], up[row], event.lassoPoints));
  if (rows.length) change({ selection: new Set(rows) });
}

export async function start() {
  await follow(["x", "y", "z", "color", "arrows", "named", "drag", "chosen", "selection", "matches"], draw);
  plot.on("plotly_relayout", (changed) => {
    if (Object.keys(changed).some((key) => /range|autosize/.test(key))) change({ view: true });
  });
  onChange(["view"], drawOverlaysAndCaption);
  plot.on("plotly_selected", selectInLasso);
  byId("closer").onclick = () => zoom(ZOOM_STEP);
  byId("further").onclick = () => zoom(1 / ZOOM_STEP);
  byId("reset").onclick = () => {
    drawnComponents = null;
    draw();
    change({ view: true });
  };
}
