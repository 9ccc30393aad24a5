// The leading loadings on the chosen components, as bars.
import { everyVariable, variables, view } from "data.js";
import { byId, escaped, short } from "dom.js";
import { leading } from "names.js";
import { FONT } from "scatter.js";
import { distinctComponents, follow } from "state.js";

const N_BARS = 12;
const bars = byId("bars");
// The width and the height while the page is printed.
let fixedSize = {};

function figure(longestName) {
  const components = distinctComponents();
  const onFirst = variables.loadings[components[0]];
  const { places } = variables;
  const order = places ? (a, b) => places[a] - places[b] : (a, b) => onFirst[b] - onFirst[a];
  const shown = leading(everyVariable, N_BARS).sort(order);
  const ticks = [...shown.keys()];
  const data = components.map((component, position) => ({
    type: "bar",
    orientation: "h",
    name: view.components[component],
    x: shown.map((variable) => variables.loadings[component][variable]),
    y: ticks,
    marker: { color: view.palette[position] },
  }));
  const layout = {
    xaxis: { automargin: true, gridcolor: "#eef1f4" },
    yaxis: {
      tickvals: ticks,
      ticktext: shown.map((variable) => escaped(short(variables.names[variable], longestName))),
      autorange: "reversed",
      automargin: true,
      showgrid: false,
      zeroline: false,
    },
    showlegend: true,
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom" },
    font: { ...FONT, size: 12 },
    margin: { l: 5, r: 5, t: 25, b: 5 },
  };
  return { data, layout };
}

function draw() {
  const { data, layout } = figure(26);
  const config = { staticPlot: true, responsive: true };
  Plotly.react(bars, data, { ...layout, autosize: !fixedSize.width, ...fixedSize }, config);
}

export function asImage(format, scale) {
  return Plotly.toImage(figure(45), { format, scale, width: 700, height: 460 });
}

// Fixes the width and the height or, given neither, follows the page again.
export function resize(size) {
  fixedSize = size;
  draw();
  if (!size.width) Plotly.Plots.resize(bars);
}

export function start() {
  follow(["x", "y", "z"], draw);
}
