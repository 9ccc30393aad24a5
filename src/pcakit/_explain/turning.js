const byId = (id) => document.getElementById(id);
const { names, points, covariance: S, ends, greatest } = JSON.parse(byId("numbers").textContent);
const [cloud, curve, slider] = ["cloud", "curve", "angle"].map(byId);
// Both panels have the same square plot area, so the cloud's axes have equal scales.
const LEFT = 62, TOP = 36, SIDE = 272, RIGHT = LEFT + SIDE, BOTTOM = TOP + SIDE;
const DEGREES_A_SECOND = 20;

const unit = (degrees) => [Math.cos((degrees * Math.PI) / 180), Math.sin((degrees * Math.PI) / 180)];
const variance = ([a, b]) => S[0][0] * a * a + 2 * S[0][1] * a * b + S[1][1] * b * b;
const signed = (text) => text.replace(/^-(?=[0.]*$)/, "").replaceAll("-", "−");

function written(value, plainBelow = 1e6) {
  const rounded = Number(value.toPrecision(4)), size = Math.abs(rounded);
  return signed(size && (size < 1e-3 || size >= plainBelow) ? rounded.toExponential().replace("+", "") : `${rounded}`);
}

function place(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function draw(parent, tag, kind, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  element.textContent = text;
  return place(element, { class: kind, ...attributes });
}

function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = power * [1, 2, 5, 10].find((multiple) => (high - low) / (power * multiple) <= 6.5);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function axes(svg, x, y, xTicks, yTicks, titles, suffix = "") {
  for (const at of xTicks) {
    draw(svg, "line", "rule", { x1: x(at), x2: x(at), y1: TOP, y2: BOTTOM });
    draw(svg, "text", "tick", { x: x(at), y: BOTTOM + 16 }, written(at, 1e5) + suffix);
  }
  for (const at of yTicks) {
    draw(svg, "line", "rule", { x1: LEFT, x2: RIGHT, y1: y(at), y2: y(at) });
    draw(svg, "text", "tick end", { x: LEFT - 5, y: Math.min(y(at) + 4, BOTTOM + 1) }, written(at, 1e5));
  }
  draw(svg, "rect", "frame", { x: LEFT, y: TOP, width: SIDE, height: SIDE });
  const spots = [{ x: LEFT + SIDE / 2, y: BOTTOM + 34 }, { transform: `translate(14 ${TOP + SIDE / 2}) rotate(-90)` }];
  titles.forEach((title, i) => {
    const label = draw(svg, "text", "", spots[i], title), letters = [...title].slice(0, 80);
    while (label.getComputedTextLength() > SIDE && letters.pop()) label.textContent = `${letters.join("")}…`;
  });
}

// A shadow is never further from the centre than its point, so this holds both at every angle.
const reach = 1.12 * Math.max(Math.sqrt(greatest), ...points.map((point) => Math.hypot(...point)));
const x = (value) => LEFT + (SIDE / 2) * (1 + value / reach);
const y = (value) => TOP + (SIDE / 2) * (1 - value / reach);
const crowded = points.length > 30, radius = crowded ? 2.2 : 4.5;

function across([a, b]) {
  const far = reach / Math.max(Math.abs(a), Math.abs(b));
  return { x1: x(-far * a), y1: y(-far * b), x2: x(far * a), y2: y(far * b) };
}

axes(cloud, x, y, ticks(-reach, reach), ticks(-reach, reach), names);
draw(cloud, "circle", "point", { cx: LEFT + 6, cy: 20, r: 4.5 });
draw(cloud, "text", "start", { x: LEFT + 16, y: 24 }, "point");
draw(cloud, "circle", "shadow", { cx: LEFT + 76, cy: 20, r: 4 });
draw(cloud, "text", "start", { x: LEFT + 86, y: 24 }, "shadow");
if (ends.length) {
  draw(cloud, "line", "guide", { x1: LEFT + 152, x2: LEFT + 172, y1: 20, y2: 20 });
  draw(cloud, "text", "start", { x: LEFT + 178, y: 24 }, "PC1");
  draw(cloud, "line", "guide", across(unit(ends[0].angle)));
}
const marks = draw(cloud, "g", crowded ? "crowded" : "", { id: "marks" });
const drops = points.map(([a, b]) => draw(marks, "line", "drop", { x1: x(a), y1: y(b) }));
const line = draw(marks, "line", "line");
points.forEach(([a, b]) => draw(marks, "circle", "point", { cx: x(a), cy: y(b), r: radius }));
const shadows = points.map(() => draw(marks, "circle", "shadow", { r: radius - 0.5 }));
const grip = draw(cloud, "line", "grip");

const ceiling = 1.1 * greatest;
const along = (degrees) => LEFT + (SIDE * degrees) / 180;
const up = (value) => BOTTOM - (SIDE * value) / ceiling;
const titles = ["angle of the line", "variance of the shadows, uᵀSu"];
axes(curve, along, up, [0, 45, 90, 135, 180], ticks(0, ceiling), titles, "°");
// Near the right edge both labels move in together, so that they stay apart.
const shift = Math.max(0, ...ends.map((end) => along(end.angle) - (RIGHT - 34)));
ends.forEach((end, i) => {
  const at = along(end.angle), middle = at - shift;
  draw(curve, "line", "guide", { x1: at, x2: at, y1: TOP, y2: up(variance(unit(end.angle))) });
  draw(curve, "text", "strong", { x: middle, y: 13 }, `PC${i + 1}: ${end.variance}`);
  draw(curve, "text", "tick", { x: middle, y: 28 }, `along ${end.along}`);
  byId(`pc${i + 1}`).onclick = () => { pause(); turn(end.angle); };
});
const trace = Array.from({ length: 181 }, (_, degrees) => [along(degrees), up(variance(unit(degrees)))]);
draw(curve, "polyline", "trace", { points: trace.join(" ") });
const now = draw(curve, "circle", "now", { r: 6 });
const knob = draw(curve, "circle", "grip", { r: 6 });

function turn(degrees) {
  const u = unit(degrees), spread = variance(u) > 1e-14 * greatest ? variance(u) : 0;
  slider.value = degrees;
  for (const own of [line, grip]) place(own, across(u));
  points.forEach(([a, b], i) => {
    const score = a * u[0] + b * u[1], cx = x(score * u[0]), cy = y(score * u[1]);
    place(shadows[i], { cx, cy });
    place(drops[i], { x2: cx, y2: cy });
  });
  for (const own of [now, knob]) place(own, { cx: along(degrees), cy: up(spread) });
  byId("degrees").textContent = `${degrees.toFixed(1)}°`;
  byId("direction").textContent = `(${u.map((entry) => signed(entry.toFixed(3))).join(", ")})`;
  byId("variance").textContent = written(spread);
}

let frame = 0;

function pause() {
  cancelAnimationFrame(frame);
  frame = 0;
  byId("play").textContent = "Play";
}

function play() {
  const from = slider.valueAsNumber, began = performance.now();
  const advance = () => {
    turn((from + (DEGREES_A_SECOND * (performance.now() - began)) / 1000) % 180);
    frame = requestAnimationFrame(advance);
  };
  byId("play").textContent = "Pause";
  advance();
}

byId("play").onclick = () => (frame ? pause() : play());
slider.oninput = () => { pause(); turn(slider.valueAsNumber); };

// The line follows the pointer. A finger must start on the line, so that elsewhere it can scroll the page.
function drag(svg, handle, angleAt) {
  const follow = (event) => {
    pause();
    turn(angleAt(new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse())));
  };
  handle.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
  svg.onpointerdown = (event) => {
    if (event.button || (event.pointerType === "touch" && event.target !== handle)) return;
    svg.setPointerCapture(event.pointerId);
    follow(event);
  };
  svg.onpointermove = (event) => svg.hasPointerCapture(event.pointerId) && follow(event);
}

drag(cloud, grip, (at) => ((Math.atan2(y(0) - at.y, at.x - x(0)) * 180) / Math.PI + 180) % 180);
drag(curve, knob, (at) => Math.min(180, Math.max(0, (180 * (at.x - LEFT)) / SIDE)));
turn(Math.round((ends[0]?.angle ?? 0) + 35) % 180);
// After Back, a browser may have put the slider where it was.
window.addEventListener("pageshow", () => setTimeout(() => frame || slider.oninput()));
