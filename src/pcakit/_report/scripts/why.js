// Why the chosen row lies where it does.
import { chance, columns, drivers, setAside, tests, valueOf, variables, view } from "data.js";
import { button, byId, counted, make, short, signed, written } from "dom.js";
import { change, components, follow, state } from "state.js";

const N_PUSHING = 6, N_UNUSUAL = 3, UNUSUAL = 2, MOST_MISSING = 6;

// A score is the sum over the variables of prepared value × direction. That product is a variable's push.
function cells(row, shown) {
  const known = new Map([
    ...variables.tops.map((own, at) => [own[row], variables.topValues[at][row]]),
    ...variables.held.map((variable, at) => [variable, variables.values[at][row]]),
  ]);
  return [...known].map(([variable, z]) => {
    const value = valueOf(variable, z), pushes = shown.map((at) => z * variables.directions[at][variable]);
    const deviations = variables.deviation[variable] ? (value - variables.usual[variable]) / variables.deviation[variable] : 0;
    return { name: variables.names[variable], isCategory: variable >= variables.nNumbers, isMissing: Number.isNaN(z), value, pushes, deviations };
  });
}

function line({ name, isCategory, isMissing, value, pushes, deviations }) {
  const way = deviations > 0 ? "high" : "low", head = make("th", { scope: "row" }, short(name, 50));
  if (isMissing) return make("tr", {}, head, make("td", { class: "filled text", colspan: 2 + pushes.length }, "missing, so filled in"));
  // Once covariates are removed, a category is a number like any other.
  const far = Math.abs(deviations).toFixed(1), size = isCategory && !variables.isAdjusted ? [make("td", {}, deviations > 0 ? "yes" : "no"), make("td")]
    : [make("td", {}, written(value, 6)), +far ? make("td", { class: way }, `${far} ${way}`) : make("td", {}, far)];
  return make("tr", {}, head, ...size, ...pushes.map((push) => make("td", {}, signed(push))));
}

function verdict(row) {
  const aside = setAside.has(row) ? " The robust fit set it aside." : "";
  if (!tests || Number.isNaN(tests.p[row])) return aside;
  const found = `T² ${written(tests.t2[row], 3)}, Q ${written(tests.q[row], 3)}, p ${chance(row)}`;
  return (drivers.has(row) ? `Flagged as an outlier (${found}), mostly by ${drivers.get(row) || "its values"}.` : `Not an outlier (${found}).`) + aside;
}

function describe(row) {
  const shown = [...new Set(components())], all = cells(row, shown), observed = all.filter((own) => !own.isMissing);
  const most = (size) => observed.toSorted((a, b) => size(b) - size(a));
  const pushing = most((own) => Math.hypot(...own.pushes)).slice(0, N_PUSHING);
  const unusual = most((own) => Math.abs(own.deviations)).filter((own) => Math.abs(own.deviations) >= UNUSUAL && !pushing.includes(own)).slice(0, N_UNUSUAL);
  const missing = all.filter((own) => own.isMissing).slice(0, MOST_MISSING), more = view.nMissing[row] - missing.length;
  const labels = columns.labels.slice(0, 4).filter((own) => own.text(row)).map((own) => `${own.name}: ${own.text(row)}`);
  const heads = ["", "value", "deviations", ...shown.map((at) => view.components[at])].map((name) => make("th", { scope: "col" }, name));
  const sum = (name, values) => make("tr", {}, make("th", { scope: "row", colspan: 3 }, name), ...values.map((own) => make("td", {}, signed(own))));
  const scores = shown.map((at) => view.scores[at][row]), listed = [...pushing, ...unusual];
  const rest = scores.map((score, at) => listed.reduce((left, own) => left - own.pushes[at], score));
  const hasRest = rest.some((own) => Math.abs(own) > 1e-4 * Math.hypot(...scores));
  const totals = [...(hasRest ? [sum("all the rest", rest)] : []), sum(make("b", {}, "Score"), scores)];
  return [
    make("h3", {}, view.names[row]),
    ...(view.thumbnails ? [make("img", { src: view.thumbnails[row], alt: view.names[row], height: 128 })] : []),
    make("p", {}, [labels.join("; "), verdict(row)].filter(Boolean).join(". ")),
    make("table", {}, make("thead", {}, make("tr", {}, ...heads)), make("tbody", {}, ...[...listed, ...missing].map(line), ...totals)),
    make("p", { class: "faint" }, [
      "Deviations are standard deviations from the mean. Under a component is what the variable adds to the score.",
      variables.prepared && `Values are as prepared: ${variables.prepared}.`,
      more > 0 && `It has ${counted(more, missing.length ? "more missing value" : "missing value")}.`,
    ].filter(Boolean).join(" ")),
    make("div", { class: "controls small" }, button("Close", () => change({ chosen: null }))),
  ];
}

export function start() {
  const panel = byId("why");
  follow("chosen x y z", () => {
    panel.hidden = state.chosen === null;
    panel.replaceChildren(...(panel.hidden ? [] : describe(state.chosen)));
  });
  // In one column the panel lies below the plot, perhaps out of sight.
  const isBelow = () => panel.offsetTop > byId("main").offsetTop + 100;
  follow("chosen", () => !panel.hidden && isBelow() && panel.scrollIntoView({ block: "nearest" }), false);
}
