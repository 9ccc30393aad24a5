// Why the chosen row lies where it does.
// A score is the sum over the variables of prepared value × direction. That product is a variable's `push`.
import { columns, pValueText } from "columns.js";
import { drivers, setAside, tests, valueOf, variables, view } from "data.js";
import { button, byId, counted, make, short, signed, written } from "dom.js";
import { change, distinctComponents, follow, onChange, state } from "state.js";

// The table lists up to so many cells: those that push hardest, other unusual ones, and gaps.
const N_PUSHING = 6;
const N_UNUSUAL = 3;
const N_MISSING = 6;
// A value is unusual from this many standard deviations.
const UNUSUAL = 2;
const N_LABELS = 4;

// A row's cells, as far as the page holds them, with their pushes on these components.
function cellsOf(row, components) {
  const prepared = new Map([
    ...variables.tops.map((topOfRows, i) => [topOfRows[row], variables.topValues[i][row]]),
    ...variables.held.map((variable, i) => [variable, variables.values[i][row]]),
  ]);
  return [...prepared].map(([variable, z]) => {
    const value = valueOf(variable, z);
    const deviation = variables.deviation[variable];
    return {
      name: variables.names[variable],
      isCategory: variable >= variables.nNumbers,
      isMissing: Number.isNaN(z),
      value,
      pushes: components.map((component) => z * variables.directions[component][variable]),
      deviations: deviation ? (value - variables.usual[variable]) / deviation : 0,
    };
  });
}

// The cells that push hardest, and then the most unusual of the others.
function notable(observed) {
  const largestFirst = (sizeOf) => observed.toSorted((a, b) => sizeOf(b) - sizeOf(a));
  const pushing = largestFirst((cell) => Math.hypot(...cell.pushes)).slice(0, N_PUSHING);
  const unusual = largestFirst((cell) => Math.abs(cell.deviations))
    .filter((cell) => Math.abs(cell.deviations) >= UNUSUAL && !pushing.includes(cell))
    .slice(0, N_UNUSUAL);
  return [...pushing, ...unusual];
}

// What the table shows under "value" and "deviations".
function valueFields({ isCategory, value, deviations }) {
  // Once covariates are removed, a category is a number like any other.
  if (isCategory && !variables.isAdjusted) return [make("td", {}, deviations > 0 ? "yes" : "no"), make("td")];
  const valueField = make("td", {}, written(value, 6));
  const distance = Math.abs(deviations).toFixed(1);
  if (!Number(distance)) return [valueField, make("td", {}, distance)];
  const side = deviations > 0 ? "high" : "low";
  return [valueField, make("td", { class: side }, `${distance} ${side}`)];
}

const signedFields = (values) => values.map((value) => make("td", {}, signed(value)));

function cellLine(cell) {
  const head = make("th", { scope: "row" }, short(cell.name, 50));
  if (cell.isMissing) {
    const remark = make("td", { class: "filled text", colspan: 2 + cell.pushes.length }, "missing, so filled in");
    return make("tr", {}, head, remark);
  }
  return make("tr", {}, head, ...valueFields(cell), ...signedFields(cell.pushes));
}

function sumLine(title, values) {
  return make("tr", {}, make("th", { scope: "row", colspan: 3 }, title), ...signedFields(values));
}

// The table in which the pushes of the listed cells, and of all the rest, add up to the row's scores.
function pushTable(row, components, listed, missing) {
  const titles = ["", "value", "deviations", ...components.map((component) => view.components[component])];
  const header = make("tr", {}, ...titles.map((title) => make("th", { scope: "col" }, title)));
  const scores = components.map((component) => view.scores[component][row]);
  const rest = scores.map((score, i) => listed.reduce((remainder, cell) => remainder - cell.pushes[i], score));
  const lines = [...listed, ...missing].map(cellLine);
  if (rest.some((push) => Math.abs(push) > 1e-4 * Math.hypot(...scores))) lines.push(sumLine("all the rest", rest));
  lines.push(sumLine(make("b", {}, "Score"), scores));
  return make("table", {}, make("thead", {}, header), make("tbody", {}, ...lines));
}

function onOutlier(row) {
  const aside = setAside.has(row) ? " The robust fit set it aside." : "";
  if (!tests || Number.isNaN(tests.p[row])) return aside;
  const evidence = `T² ${written(tests.t2[row], 3)}, Q ${written(tests.q[row], 3)}, p ${pValueText(row)}`;
  if (!drivers.has(row)) return `Not an outlier (${evidence}).${aside}`;
  return `Flagged as an outlier (${evidence}), mostly by ${drivers.get(row) || "its values"}.${aside}`;
}

// The row's first few labels, and whether it is an outlier.
function summary(row) {
  const labels = columns.labels
    .slice(0, N_LABELS)
    .filter((column) => column.text(row))
    .map((column) => `${column.name}: ${column.text(row)}`);
  return [labels.join("; "), onOutlier(row)].filter(Boolean).join(". ");
}

function footnote(row, nListedGaps) {
  const sentences = [
    "Deviations are standard deviations from the mean. Under a component is what the variable adds to the score.",
  ];
  if (variables.prepared) sentences.push(`Values are as prepared: ${variables.prepared}.`);
  const nOtherGaps = view.nMissing[row] - nListedGaps;
  const noun = nListedGaps ? "more missing value" : "missing value";
  if (nOtherGaps > 0) sentences.push(`It has ${counted(nOtherGaps, noun)}.`);
  return sentences.join(" ");
}

function contents(row) {
  const components = distinctComponents();
  const cells = cellsOf(row, components);
  const listed = notable(cells.filter((cell) => !cell.isMissing));
  const missing = cells.filter((cell) => cell.isMissing).slice(0, N_MISSING);
  const elements = [make("h3", {}, view.names[row])];
  if (view.thumbnails) elements.push(make("img", { src: view.thumbnails[row], alt: view.names[row], height: 128 }));
  elements.push(
    make("p", {}, summary(row)),
    pushTable(row, components, listed, missing),
    make("p", { class: "faint" }, footnote(row, missing.length)),
    make("div", { class: "controls small" }, button("Close", () => change({ chosen: null }))),
  );
  return elements;
}

export function start() {
  const panel = byId("why");
  follow(["chosen", "x", "y", "z"], () => {
    panel.hidden = state.chosen === null;
    panel.replaceChildren(...(panel.hidden ? [] : contents(state.chosen)));
  });
  // In one column the panel lies below the plot, perhaps out of sight.
  const isBelow = () => panel.offsetTop > byId("main").offsetTop + 100;
  onChange(["chosen"], () => {
    if (!panel.hidden && isBelow()) panel.scrollIntoView({ block: "nearest" });
  });
}
