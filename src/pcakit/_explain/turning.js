// The turning line. One panel has the cloud of points with a line through it, on which each point casts a shadow. The
// other has the variance of the shadows against the line's angle. The numbers come from `_turning_line` in page.py.

const byId = (id) => document.getElementById(id);

// `ends` are the two components, at the curve's peak and trough. There are none if the curve is flat.
const { names, points, covariance: S, ends, greatest: greatestVariance } = JSON.parse(byId("numbers").textContent);
const cloudPanel = byId("cloud");
const curvePanel = byId("curve");
const slider = byId("angle");
const playButton = byId("play");

// Both panels have the same square plot area, so the cloud's axes have equal scales.
const SIDE = 272;
const LEFT = 62;
const TOP = 36;
const RIGHT = LEFT + SIDE;
const BOTTOM = TOP + SIDE;
const DEGREES_A_SECOND = 20;
// A cloud of more points is drawn with smaller, fainter marks.
const CROWDED_POINTS = 30;

// The mathematics.

function unitVector(degrees) {
  const radians = (degrees * Math.PI) / 180;
  return [Math.cos(radians), Math.sin(radians)];
}

// uᵀSu, for the unit vector u at this angle.
function varianceAt(degrees) {
  const [a, b] = unitVector(degrees);
  return S[0][0] * a * a + 2 * S[0][1] * a * b + S[1][1] * b * b;
}

// Numbers as text.

// A written number with a true minus sign, or with none if it is zero.
function withMinusSign(text) {
  return text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");
}

// A number to four figures, with an exponent if it is very small or is not below `plainBelow`.
function written(value, plainBelow = 1e6) {
  const rounded = Number(value.toPrecision(4));
  const size = Math.abs(rounded);
  const needsExponent = size > 0 && (size < 1e-3 || size >= plainBelow);
  return withMinusSign(needsExponent ? rounded.toExponential().replace("+", "") : `${rounded}`);
}

// Drawing.

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

// Adds an SVG element to `parent`, and returns it.
function draw(parent, tag, className, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  parent.appendChild(element);
  element.textContent = text;
  setAttributes(element, { class: className, ...attributes });
  return element;
}

// About six round numbers from `low` to `high`.
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((multiple) => (high - low) / (power * multiple) <= 6.5);
  const first = Math.ceil(low / step);
  const last = Math.floor(high / step);
  return Array.from({ length: last - first + 1 }, (_, i) => (first + i) * step);
}

// Draws the title of an axis, cut short if it is longer than the axis.
function drawTitle(panel, title, position) {
  const label = draw(panel, "text", "", position, title);
  const letters = [...title].slice(0, 80);
  while (label.getComputedTextLength() > SIDE && letters.length > 0) {
    letters.pop();
    label.textContent = `${letters.join("")}…`;
  }
}

// Draws a panel's rules, ticks, frame and titles. An axis has `toPixel`, `ticks`, a `title`, and perhaps a `suffix`.
function drawAxes(panel, xAxis, yAxis) {
  for (const tick of xAxis.ticks) {
    const x = xAxis.toPixel(tick);
    draw(panel, "line", "rule", { x1: x, x2: x, y1: TOP, y2: BOTTOM });
    draw(panel, "text", "tick", { x, y: BOTTOM + 16 }, written(tick, 1e5) + (xAxis.suffix ?? ""));
  }
  for (const tick of yAxis.ticks) {
    const y = yAxis.toPixel(tick);
    draw(panel, "line", "rule", { x1: LEFT, x2: RIGHT, y1: y, y2: y });
    draw(panel, "text", "tick end", { x: LEFT - 5, y: Math.min(y + 4, BOTTOM + 1) }, written(tick, 1e5));
  }
  draw(panel, "rect", "frame", { x: LEFT, y: TOP, width: SIDE, height: SIDE });
  drawTitle(panel, xAxis.title, { x: LEFT + SIDE / 2, y: BOTTOM + 34 });
  drawTitle(panel, yAxis.title, { transform: `translate(14 ${TOP + SIDE / 2}) rotate(-90)` });
}

// The cloud.

// A shadow is never further from the centre than its point, so this holds both at every angle.
const reach = 1.12 * Math.max(Math.sqrt(greatestVariance), ...points.map((point) => Math.hypot(...point)));
const cloudX = (value) => LEFT + (SIDE / 2) * (1 + value / reach);
const cloudY = (value) => TOP + (SIDE / 2) * (1 - value / reach);

// The ends of a line that runs through the centre at this angle, from one edge of the frame to the other.
function lineAcross(degrees) {
  const [a, b] = unitVector(degrees);
  const toEdge = reach / Math.max(Math.abs(a), Math.abs(b));
  return { x1: cloudX(-toEdge * a), y1: cloudY(-toEdge * b), x2: cloudX(toEdge * a), y2: cloudY(toEdge * b) };
}

function drawLegend() {
  draw(cloudPanel, "circle", "point", { cx: LEFT + 6, cy: 20, r: 4.5 });
  draw(cloudPanel, "text", "start", { x: LEFT + 16, y: 24 }, "point");
  draw(cloudPanel, "circle", "shadow", { cx: LEFT + 76, cy: 20, r: 4 });
  draw(cloudPanel, "text", "start", { x: LEFT + 86, y: 24 }, "shadow");
  if (ends.length > 0) {
    draw(cloudPanel, "line", "guide", { x1: LEFT + 152, x2: LEFT + 172, y1: 20, y2: 20 });
    draw(cloudPanel, "text", "start", { x: LEFT + 178, y: 24 }, "PC1");
  }
}

// Draws the cloud's panel, and returns the elements that move as the line turns.
function drawCloud() {
  drawAxes(
    cloudPanel,
    { toPixel: cloudX, ticks: ticks(-reach, reach), title: names[0] },
    { toPixel: cloudY, ticks: ticks(-reach, reach), title: names[1] },
  );
  drawLegend();
  if (ends.length > 0) draw(cloudPanel, "line", "guide", lineAcross(ends[0].angle));

  const isCrowded = points.length > CROWDED_POINTS;
  const radius = isCrowded ? 2.2 : 4.5;
  const marks = draw(cloudPanel, "g", isCrowded ? "crowded" : "", { id: "marks" });
  // A drop runs from a point to its shadow.
  const drops = points.map(([a, b]) => draw(marks, "line", "drop", { x1: cloudX(a), y1: cloudY(b) }));
  const line = draw(marks, "line", "line");
  for (const [a, b] of points) draw(marks, "circle", "point", { cx: cloudX(a), cy: cloudY(b), r: radius });
  const shadows = points.map(() => draw(marks, "circle", "shadow", { r: radius - 0.5 }));
  // A grip is a thick, unseen copy of a mark, for a finger to take hold of.
  const grip = draw(cloudPanel, "line", "grip");
  return { drops, line, shadows, grip };
}

// The curve.

const ceiling = 1.1 * greatestVariance;
const curveX = (degrees) => LEFT + (SIDE * degrees) / 180;
const curveY = (variance) => BOTTOM - (SIDE * variance) / ceiling;

function drawComponentLabels() {
  // Near the right edge both labels move in together, so that they stay apart.
  const shift = Math.max(0, ...ends.map((end) => curveX(end.angle) - (RIGHT - 34)));
  ends.forEach((end, i) => {
    const x = curveX(end.angle);
    draw(curvePanel, "line", "guide", { x1: x, x2: x, y1: TOP, y2: curveY(varianceAt(end.angle)) });
    draw(curvePanel, "text", "strong", { x: x - shift, y: 13 }, `PC${i + 1}: ${end.variance}`);
    draw(curvePanel, "text", "tick", { x: x - shift, y: 28 }, `along ${end.along}`);
  });
}

// Draws the curve's panel, and returns the elements that move as the line turns.
function drawCurve() {
  drawAxes(
    curvePanel,
    { toPixel: curveX, ticks: [0, 45, 90, 135, 180], title: "angle of the line", suffix: "°" },
    { toPixel: curveY, ticks: ticks(0, ceiling), title: "variance of the shadows, uᵀSu" },
  );
  drawComponentLabels();
  const trace = Array.from({ length: 181 }, (_, degrees) => [curveX(degrees), curveY(varianceAt(degrees))]);
  draw(curvePanel, "polyline", "trace", { points: trace.join(" ") });
  const marker = draw(curvePanel, "circle", "now", { r: 6 });
  const grip = draw(curvePanel, "circle", "grip", { r: 6 });
  return { marker, grip };
}

const cloud = drawCloud();
const curve = drawCurve();

// Turning.

// Moves the line, the shadows, the marker on the curve, the slider and the readings to this angle.
function turn(degrees) {
  const u = unitVector(degrees);
  const isAboveRounding = varianceAt(degrees) > 1e-14 * greatestVariance;
  const variance = isAboveRounding ? varianceAt(degrees) : 0;
  slider.value = degrees;
  for (const element of [cloud.line, cloud.grip]) setAttributes(element, lineAcross(degrees));
  points.forEach(([a, b], i) => {
    const score = a * u[0] + b * u[1];
    const x = cloudX(score * u[0]);
    const y = cloudY(score * u[1]);
    setAttributes(cloud.shadows[i], { cx: x, cy: y });
    setAttributes(cloud.drops[i], { x2: x, y2: y });
  });
  for (const element of [curve.marker, curve.grip]) {
    setAttributes(element, { cx: curveX(degrees), cy: curveY(variance) });
  }
  byId("degrees").textContent = `${degrees.toFixed(1)}°`;
  byId("direction").textContent = `(${u.map((entry) => withMinusSign(entry.toFixed(3))).join(", ")})`;
  byId("variance").textContent = written(variance);
}

// The request for the next frame of the animation, or 0 while it is paused.
let frameRequest = 0;

function pause() {
  cancelAnimationFrame(frameRequest);
  frameRequest = 0;
  playButton.textContent = "Play";
}

function play() {
  const startAngle = slider.valueAsNumber;
  const startTime = performance.now();
  const advance = () => {
    const milliseconds = performance.now() - startTime;
    turn((startAngle + (DEGREES_A_SECOND * milliseconds) / 1000) % 180);
    frameRequest = requestAnimationFrame(advance);
  };
  playButton.textContent = "Pause";
  advance();
}

function pauseAt(degrees) {
  pause();
  turn(degrees);
}

// The controls.

// Makes the line follow the pointer in a panel. `angleAt` gives the angle for a point in the panel's coordinates.
// A finger must start on the grip, so that elsewhere it can scroll the page.
function allowDragging(panel, grip, angleAt) {
  const follow = (event) => {
    const onScreen = new DOMPoint(event.clientX, event.clientY);
    pauseAt(angleAt(onScreen.matrixTransform(panel.getScreenCTM().inverse())));
  };
  grip.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  panel.onpointerdown = (event) => {
    const isScrolling = event.pointerType === "touch" && event.target !== grip;
    if (event.button !== 0 || isScrolling) return;
    panel.setPointerCapture(event.pointerId);
    follow(event);
  };
  panel.onpointermove = (event) => {
    if (panel.hasPointerCapture(event.pointerId)) follow(event);
  };
}

function angleInCloud(point) {
  const radians = Math.atan2(cloudY(0) - point.y, point.x - cloudX(0));
  return ((radians * 180) / Math.PI + 180) % 180;
}

function angleOnCurve(point) {
  const degrees = (180 * (point.x - LEFT)) / SIDE;
  return Math.min(180, Math.max(0, degrees));
}

allowDragging(cloudPanel, cloud.grip, angleInCloud);
allowDragging(curvePanel, curve.grip, angleOnCurve);
slider.oninput = () => pauseAt(slider.valueAsNumber);
playButton.onclick = () => {
  if (frameRequest) pause();
  else play();
};
ends.forEach((end, i) => {
  byId(`pc${i + 1}`).onclick = () => pauseAt(end.angle);
});

// The line starts off the first component, so that there is something to find.
turn(Math.round((ends[0]?.angle ?? 0) + 35) % 180);

// After Back, a browser may have put the slider where it was.
window.addEventListener("pageshow", () => {
  setTimeout(() => {
    if (!frameRequest) pauseAt(slider.valueAsNumber);
  });
});
