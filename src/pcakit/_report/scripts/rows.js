// The table of all the rows with its search, and that of the outliers.
import { columns, drivers, everyRow, setAside, tests, view } from "data.js";
import { byId, counted } from "dom.js";
import { isInView } from "scatter.js";
import { axes, change, follow, isDeep, state } from "state.js";
import { Table } from "table.js";

const PAGE = 12, MOST_PRINTED = 60;
const [search, filter] = ["search", "filter"].map(byId);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const searched = [columns.name, ...columns.labels].map((column) => ({ column, texts: null }));

// Names that are the very text come first. If none is, but a label is, only its rows count.
function matches(wanted) {
  for (const own of searched) own.texts ??= everyRow.map((row) => folded(own.column.text(row)));
  const found = everyRow.filter((row) => searched.some(({ texts, column }) => (column.isText ? texts[row].includes(wanted) : texts[row] === wanted)));
  const isExact = (row) => searched[0].texts[row] === wanted;
  const ofLabel = found.filter((row) => searched.some(({ texts, column }) => column.isText && texts[row] === wanted));
  if (ofLabel.length && !found.some(isExact)) return ofLabel;
  return [...found.filter(isExact), ...found.filter((row) => !isExact(row))];
}

function filters() {
  const inView = () => {
    const shown = axes();
    return (row) => isDeep() || isInView(shown.map(({ values }) => values[row]));
  };
  return new Map([
    ["all rows", () => () => true],
    ["those in view", inView],
    ...(drivers.size ? [["flagged rows", () => (row) => drivers.has(row)]] : []),
    ...(setAside.size ? [["rows set aside", () => (row) => setAside.has(row)]] : []),
    ...(view.nMissing.some(Boolean) ? [["rows with missing values", () => (row) => view.nMissing[row] > 0]] : []),
  ]);
}

function listOutliers() {
  const table = new Table(byId("outliers"), [columns.name, ...columns.tests], PAGE, () => byId("why").scrollIntoView({ block: "center" }));
  table.show(tests.flagged);
  for (const [event, pageSize] of [["beforeprint", MOST_PRINTED], ["afterprint", PAGE]]) {
    window.addEventListener(event, () => Object.assign(table, { pageSize }).show(tests.flagged));
  }
}

export function start() {
  const shown = [columns.name, ...columns.labels, ...(tests || setAside.size ? [columns.verdict] : []), columns.missing, ...columns.scores];
  const table = new Table(byId("rows"), shown, PAGE), kinds = filters();
  filter.append(...[...kinds.keys()].map((name) => new Option(name)));
  const list = () => {
    const passes = kinds.get(filter.value)(), { selection, found } = state;
    table.show((search.value.trim() ? found : everyRow).filter((row) => passes(row) && (!selection || selection.has(row))));
    byId("clear").disabled = !selection;
    byId("clear").textContent = selection ? `Clear the selection of ${counted(selection.size, "row")}` : "Clear the selection";
    byId("select").disabled = table.rows.length === everyRow.length || !table.rows.length;
  };
  follow("selection found", list);
  follow("view x y z", () => filter.value === "those in view" && list());
  filter.onchange = list;
  let waiting = 0;
  const find = () => {
    clearTimeout(waiting);
    const wanted = folded(search.value.trim());
    change({ found: wanted ? matches(wanted) : [] });
  };
  search.oninput = () => {
    clearTimeout(waiting);
    waiting = setTimeout(find, everyRow.length > 3000 ? 200 : 0);
  };
  byId("filters").onsubmit = (event) => {
    event.preventDefault();
    find();
    if (table.rows.length && state.found.length) change({ chosen: table.rows[0] });
  };
  byId("select").onclick = () => {
    const selection = new Set(table.rows);
    [search.value, filter.value] = ["", "all rows"];
    change({ selection, found: [] });
    byId("clear").focus();
  };
  byId("clear").onclick = () => {
    change({ selection: null });
    filter.focus();
  };
  if (tests?.flagged.length) listOutliers();
  return table;
}
