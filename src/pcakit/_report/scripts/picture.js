// Many points as one picture under Plotly's axes. That is quicker than WebGL, most of all without a graphics card.
import { axes } from "state.js";

const CIRCLE = "M-5 0a5 5 0 1 0 10 0a5 5 0 1 0-10 0";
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
export const SCALE = ["#440154", "#472d7b", "#3b528b", "#2c728e", "#21918c", "#28ae80", "#5ec962", "#addc30", "#fde725"];

const channels = (color) => [1, 3, 5].map((at) => parseInt(color.slice(at, at + 2), 16));
const STOPS = SCALE.map(channels);

function onScale(share) {
  const place = (share || 0) * (STOPS.length - 1), at = Math.min(Math.floor(place), STOPS.length - 2);
  return STOPS[at].map((own, channel) => own + (place - at) * (STOPS[at + 1][channel] - own));
}

function canvasOf(width, height) {
  return Object.assign(document.createElement("canvas"), { width, height }).getContext("2d", { willReadFrequently: true });
}

// The pixels that a marker covers: across, down, and how fully.
function stamp({ symbol = "circle", size, opacity }, density) {
  const side = 2 * Math.ceil(0.65 * size * density) + 1, pen = canvasOf(side, side), found = [];
  pen.setTransform((size * density) / 10, 0, 0, (size * density) / 10, side / 2, side / 2);
  pen.fill(new Path2D(SHAPES[symbol]));
  pen.getImageData(0, 0, side, side).data.forEach((cover, at) => {
    if (at % 4 === 3 && cover > 8) found.push((at >> 2) % side - (side >> 1), Math.floor((at >> 2) / side) - (side >> 1), (opacity * cover) / 255);
  });
  return found;
}

// `layers` are lists of traces. Within one the rows are mixed, or the last group would cover the others.
export function picture(layers, [[left, right], [low, high]], size, density) {
  const [width, height] = size.map((own) => Math.round(own * density)), [across, up] = axes().map(({ values }) => values);
  const pen = canvasOf(width, height), image = pen.createImageData(width, height), pixels = image.data;
  for (const layer of layers) {
    const stamps = layer.map(({ marker }) => stamp(marker, density)), N_TURNS = 64;
    for (let turn = 0; turn < N_TURNS; turn++) {
      layer.forEach(({ rows, marker: { color, cmin, cmax } }, at) => {
        const spots = stamps[at], one = cmin === undefined ? channels(color) : null;
        for (let point = turn; point < rows.length; point += N_TURNS) {
          const x = Math.floor(((across[rows[point]] - left) / (right - left)) * width), y = Math.floor(((high - up[rows[point]]) / (high - low)) * height);
          const [red, green, blue] = one ?? onScale((color[point] - cmin) / (cmax - cmin));
          for (let spot = 0; spot < spots.length; spot += 3) {
            const column = x + spots[spot], line = y + spots[spot + 1], cell = 4 * (line * width + column);
            if (column < 0 || column >= width || line < 0 || line >= height) continue;
            const cover = spots[spot + 2] + (pixels[cell + 3] / 255) * (1 - spots[spot + 2]), part = spots[spot + 2] / cover;
            pixels[cell] += part * (red - pixels[cell]);
            pixels[cell + 1] += part * (green - pixels[cell + 1]);
            pixels[cell + 2] += part * (blue - pixels[cell + 2]);
            pixels[cell + 3] = 255 * cover;
          }
        }
      });
    }
  }
  pen.putImageData(image, 0, 0);
  return { source: pen.canvas.toDataURL(), xref: "x", yref: "y", x: left, y: high, sizex: right - left, sizey: high - low, sizing: "stretch", layer: "below" };
}
