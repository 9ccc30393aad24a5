// Pointing at a row.
import { columns, everyRow, verdict, view } from "data.js";
import { byId, make } from "dom.js";
import { area, plot, ranges } from "scatter.js";
import { axes, change, coloring, components, isDeep } from "state.js";
import { priority } from "traces.js";

const [frame, tip] = ["frame", "tip"].map(byId);
let inDepth = null, pressedAt = [NaN, NaN];

function nearest({ clientX, clientY }, reach) {
  if (isDeep()) return inDepth;
  const box = area(), [[left, right], [low, high]] = ranges(), [across, up] = axes().map(({ values }) => values);
  const [x, y] = [clientX - box.left, box.bottom - clientY], [wide, tall] = [box.width / (right - left), box.height / (high - low)];
  let best = null, least = reach;
  for (const row of everyRow) {
    const dx = (across[row] - left) * wide - x, dy = (up[row] - low) * tall - y;
    if (dx * dx + dy * dy > reach * reach) continue;
    const apart = Math.hypot(dx, dy), distance = apart - (apart < 7 ? priority(row) : 0);
    if (distance < least) [best, least] = [row, distance];
  }
  return best;
}

function show(row, { clientX, clientY }) {
  tip.hidden = row === null;
  if (row === null) return;
  const by = coloring(), box = frame.getBoundingClientRect();
  const scores = [...new Set(components())].map((at) => `${view.components[at]}: ${columns.scores[at].text(row)}`);
  const lines = [...(by && by.kind !== "Findings" ? [`${by.name}: ${by.text(row) || "missing"}`] : []), ...scores, verdict(row)];
  const image = view.thumbnails ? [make("div", {}, make("img", { src: view.thumbnails[row], alt: "", height: 72 }))] : [];
  tip.replaceChildren(make("b", {}, view.names[row]), ...image, ...lines.filter(Boolean).map((line) => make("div", {}, line)));
  const [x, y] = [clientX - box.left, clientY - box.top];
  tip.style.left = `${Math.max(0, x + 14 + tip.offsetWidth > box.width ? x - 14 - tip.offsetWidth : x + 14)}px`;
  tip.style.top = `${Math.max(0, y - tip.offsetHeight / 2)}px`;
}

export function start() {
  let last = null;
  const hover = () => last && show(last.buttons || last.pointerType === "touch" ? null : nearest(last, 14), last);
  frame.addEventListener("pointermove", (event) => { last = event; hover(); }, true);
  frame.addEventListener("pointerleave", () => { last = null; tip.hidden = true; });
  plot.on("plotly_hover", ({ points }) => { inDepth = points[0].customdata ?? null; hover(); });
  plot.on("plotly_unhover", () => { inDepth = null; hover(); });
  // Plotly covers the page during a drag, so the release is heard there.
  frame.addEventListener("pointerdown", (event) => { pressedAt = [event.clientX, event.clientY]; }, true);
  window.addEventListener("pointerup", (event) => {
    const isClick = Math.hypot(event.clientX - pressedAt[0], event.clientY - pressedAt[1]) < 5;
    const row = isClick ? nearest(event, event.pointerType === "touch" ? 24 : 14) : null;
    pressedAt = [NaN, NaN];
    if (row !== null) setTimeout(() => change({ chosen: row }));
  }, true);
}
