"use strict";
const view = JSON.parse(document.getElementById("view").textContent);
const [figure, x, y, z, color] = ["scores", "x", "y", "z", "color"].map((id) => document.getElementById(id));
const everyRow = view.names.map((_, row) => row);
const hasWebGL = () => Boolean(document.createElement("canvas").getContext("webgl"));
const SYMBOLS = ["circle", "triangle-up", "square", "diamond", "triangle-down", "cross"];
const SYMBOLS_3D = ["circle", "circle-open", "square", "diamond", "square-open", "cross"];

// Plotly reads tags in its text, so names go in as entities.
const plain = (text) => text.replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);

function fill(picker, names, chosen, none) {
  if (none) picker.add(new Option(none, ""));
  names.forEach((name, at) => picker.add(new Option(name, at)));
  picker.value = chosen ?? "";
  picker.addEventListener("change", draw);
}

function trace(rows, axes, coloring, marker, name) {
  const deep = axes.length === 3;
  const hover = (row) => {
    const value = coloring?.values[row];
    const label = coloring ? [`${coloring.name}: ${coloring.dates?.[row] ?? coloring.groups?.[value] ?? value ?? "missing"}`] : [];
    const scores = axes.filter((axis) => axis.short).map((axis) => `${axis.short}: ${+axis.values[row].toPrecision(4)}`);
    return [`<b>${plain(view.names[row])}</b>`, ...label.map(plain), ...scores].join("<br>");
  };
  const size = Math.max(3, Math.min(9, 110 / Math.sqrt(everyRow.length))) * (deep ? 0.55 : 1);
  return {
    type: deep ? "scatter3d" : fast ? "scattergl" : "scatter",
    mode: "markers",
    ...Object.fromEntries(axes.map((axis, at) => ["xyz"[at], rows.map((row) => axis.values[row])])),
    name: plain(name ?? ""),
    showlegend: name !== undefined,
    text: rows.map(hover),
    hoverinfo: "text",
    marker: { size, opacity: everyRow.length < 1000 ? 0.9 : 0.65, ...marker },
  };
}

function traces(axes, coloring, narrow) {
  if (!coloring) return [trace(everyRow, axes, null, { color: view.palette[0] })];
  const where = (holds) => everyRow.filter((row) => holds(coloring.values[row]));
  if (coloring.groups) {
    return coloring.groups.map((name, group) => {
      const symbol = (axes.length === 3 ? SYMBOLS_3D : SYMBOLS)[Math.floor(group / view.palette.length)];
      return trace(where((value) => value === group), axes, coloring, { color: coloring.colors[group], symbol }, name);
    });
  }
  const known = where((value) => value !== null);
  const colorbar = { title: { text: plain(coloring.name), side: narrow ? "top" : "right" }, thickness: 12, outlinewidth: 0 };
  Object.assign(colorbar, coloring.ticks);
  if (narrow) Object.assign(colorbar, { orientation: "h", y: -0.18, yanchor: "top" });
  return [
    trace(where((value) => value === null), axes, coloring, { color: "#b4b4b4" }),
    trace(known, axes, coloring, { color: known.map((row) => coloring.values[row]), colorscale: "Viridis", colorbar }),
  ];
}

function draw() {
  const axes = [x, y, z]
    .filter((picker) => picker.value !== "")
    .map(({ value }) => ({ title: view.axes[value], short: `PC${+value + 1}`, values: view.scores[value] }));
  if (view.positions) axes[0] = { title: "Row, from 0", values: view.positions };
  const coloring = view.colorings[color.value];
  const narrow = figure.clientWidth < 600;
  const [xaxis, yaxis, zaxis] = axes.map((axis) => ({
    title: { text: axis.title },
    automargin: true,
    ...(axes.length === 3 ? { nticks: 5, tickfont: { size: 10 } } : {}),
    gridcolor: "#eef1f4",
    zerolinecolor: "#cfd6de",
  }));
  const far = narrow ? 2.3 : 1.7;
  const layout = {
    margin: { l: 10, r: 10, t: 30, b: 10 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 13, color: "#1d2530" },
    hovermode: "closest",
    hoverlabel: { bgcolor: "#fff", align: "left" },
    legend: {
      title: { text: plain(coloring?.name ?? "") },
      itemsizing: "constant",
      ...(narrow ? { orientation: "h", y: -0.18, yanchor: "top" } : {}),
    },
    ...(zaxis
      ? { scene: { xaxis, yaxis, zaxis, aspectmode: "data", camera: { eye: { x: far, y: -far, z: 0.6 * far } } } }
      : { xaxis, yaxis: { ...yaxis, scaleanchor: view.positions ? false : "x" } }),
  };
  const buttons = zaxis ? ["toImage", "resetCameraDefault3d"] : ["toImage", "zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"];
  Plotly.react(figure, traces(axes, coloring, narrow), layout, { responsive: true, displaylogo: false, modeBarButtons: [buttons] });
}

const fast = everyRow.length > 3000 && hasWebGL();
fill(x, view.axes, 0);
fill(y, view.axes, Math.min(1, view.axes.length - 1));
fill(z, view.axes, null, "none");
fill(color, view.colorings.map((coloring) => coloring.name), view.opening, "none");
x.parentNode.hidden = y.parentNode.hidden = view.axes.length < 2;
z.parentNode.hidden = view.axes.length < 3 || !hasWebGL();
draw();
