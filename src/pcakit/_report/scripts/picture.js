// Many points as one picture under Plotly's axes. That is quicker than WebGL, most of all without a graphics card.
import { coordinates } from "state.js";

const CIRCLE = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
// The SVG path of each of Plotly's symbols, about 10 units across.
export const SHAPES = {
  circle: CIRCLE,
  "triangle-up": "M0-6L6 5H-6Z",
  square: "M-5-5H5V5H-5Z",
  diamond: "M0-6L6 0L0 6L-6 0Z",
  "triangle-down": "M0 6L6-5H-6Z",
  cross: "M-2-6H2V-2H6V2H2V6H-2V2H-6V-2H-2Z",
  x: "M-5-3L-3-5L5 3L3 5ZM3-5L5-3L-3 5L-5 3Z",
  "circle-open": `${CIRCLE}M-3 0a3 3 0 1 1 6 0a3 3 0 1 1-6 0`,
};
// Matplotlib's viridis, by van der Walt and Smith (CC0).
export const VIRIDIS = [
  "#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725",
];
// The series of a layer take so many turns to draw their rows, or the last group would cover the others.
const N_TURNS = 64;

// The red, green and blue of a colour such as "#0072b2".
const channels = (color) => [1, 3, 5].map((start) => parseInt(color.slice(start, start + 2), 16));
const STOPS = VIRIDIS.map(channels);

// The channels of the colour that lies this share of the way along the scale.
function onScale(share) {
  const position = (share || 0) * (STOPS.length - 1);
  const stop = Math.min(Math.floor(position), STOPS.length - 2);
  return STOPS[stop].map((level, channel) => level + (position - stop) * (STOPS[stop + 1][channel] - level));
}

function newContext(width, height) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  return canvas.getContext("2d", { willReadFrequently: true });
}

// The pixels that a marker covers, as three numbers each: across and down from its centre, and its opacity there.
function stampOf({ symbol = "circle", size, opacity }, pixelRatio) {
  const radius = Math.ceil(0.65 * size * pixelRatio);
  const side = 2 * radius + 1;
  const scale = (size * pixelRatio) / 10;
  const context = newContext(side, side);
  context.setTransform(scale, 0, 0, scale, side / 2, side / 2);
  context.fill(new Path2D(SHAPES[symbol]));
  const { data } = context.getImageData(0, 0, side, side);
  const stamp = [];
  for (let y = 0; y < side; y++) {
    for (let x = 0; x < side; x++) {
      const alpha = data[4 * (y * side + x) + 3];
      if (alpha > 8) stamp.push(x - radius, y - radius, (opacity * alpha) / 255);
    }
  }
  return stamp;
}

// Lays a stamp in one colour over what an image holds, centred on a pixel.
function press({ pixels, width, height }, stamp, centreX, centreY, [red, green, blue]) {
  for (let i = 0; i < stamp.length; i += 3) {
    const x = centreX + stamp[i];
    const y = centreY + stamp[i + 1];
    if (x < 0 || x >= width) continue;
    if (y < 0 || y >= height) continue;
    const start = 4 * (y * width + x);
    const opacity = stamp[i + 2];
    const jointOpacity = opacity + (pixels[start + 3] / 255) * (1 - opacity);
    const weight = opacity / jointOpacity;
    pixels[start] += weight * (red - pixels[start]);
    pixels[start + 1] += weight * (green - pixels[start + 1]);
    pixels[start + 2] += weight * (blue - pixels[start + 2]);
    pixels[start + 3] = 255 * jointOpacity;
  }
}

// An image for Plotly's layout that fills these ranges. Each of the `layers` is a list of series, as traces.js makes.
export function picture(layers, [[left, right], [bottom, top]], size, pixelRatio) {
  const [width, height] = size.map((length) => Math.round(length * pixelRatio));
  const [across, up] = coordinates();
  const context = newContext(width, height);
  const imageData = context.createImageData(width, height);
  const image = { pixels: imageData.data, width, height };

  function drawTurn({ rows, marker: { color, cmin, cmax } }, stamp, turn) {
    const sharedColor = cmin === undefined ? channels(color) : null;
    for (let point = turn; point < rows.length; point += N_TURNS) {
      const row = rows[point];
      const x = Math.floor(((across[row] - left) / (right - left)) * width);
      const y = Math.floor(((top - up[row]) / (top - bottom)) * height);
      press(image, stamp, x, y, sharedColor ?? onScale((color[point] - cmin) / (cmax - cmin)));
    }
  }

  for (const layer of layers) {
    const stamps = layer.map(({ marker }) => stampOf(marker, pixelRatio));
    for (let turn = 0; turn < N_TURNS; turn++) {
      layer.forEach((series, i) => drawTurn(series, stamps[i], turn));
    }
  }
  context.putImageData(imageData, 0, 0);
  return {
    source: context.canvas.toDataURL(),
    xref: "x",
    yref: "y",
    x: left,
    y: top,
    sizex: right - left,
    sizey: top - bottom,
    sizing: "stretch",
    layer: "below",
  };
}
