// The leading loadings on the chosen components.
import { variables, view } from "data.js";
import { byId, plain, short } from "dom.js";
import { leading } from "names.js";
import { FONT } from "scatter.js";
import { components, follow } from "state.js";

const N_BARS = 12, bars = byId("bars");
let fixedSize = {};

function figure(longest) {
  const shown = [...new Set(components())], first = variables.loadings[shown[0]];
  const rows = leading(variables.names.map((_, at) => at), N_BARS).sort((a, b) => first[b] - first[a]), places = rows.map((_, at) => at);
  const data = shown.map((at, order) => (
    { type: "bar", orientation: "h", name: view.components[at], x: rows.map((row) => variables.loadings[at][row]), y: places, marker: { color: view.palette[order] } }));
  const yaxis = { tickvals: places, ticktext: rows.map((row) => plain(short(variables.names[row], longest))), autorange: "reversed", automargin: true, showgrid: false, zeroline: false };
  const legend = { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" };
  return { data, layout: { yaxis, legend, xaxis: { automargin: true, gridcolor: "#eef1f4" }, showlegend: true, font: { ...FONT, size: 12 }, margin: { l: 5, r: 5, t: 25, b: 5 } } };
}

function draw() {
  const { data, layout } = figure(26);
  Plotly.react(bars, data, { ...layout, autosize: !fixedSize.width, ...fixedSize }, { staticPlot: true, responsive: true });
}

export const asImage = (format, scale) => Plotly.toImage(figure(45), { format, scale, width: 700, height: 460 });

export function resize(size) {
  fixedSize = size;
  draw();
  if (!size.width) Plotly.Plots.resize(bars);
}

export const start = () => follow("x y z", draw);
