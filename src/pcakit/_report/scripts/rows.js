// The table of all the rows with its search, and that of the outliers.
import { columns } from "columns.js";
import { drivers, everyRow, setAside, tests, view } from "data.js";
import { byId, counted } from "dom.js";
import { isInView } from "scatter.js";
import { change, follow, is3D, placeOfRows, state } from "state.js";
import { Table } from "table.js";

const PAGE_SIZE = 12;
const MAX_PRINTED = 60;
// Among many rows, the search waits so many milliseconds for the next key.
const SEARCH_DELAY = everyRow.length > 3000 ? 200 : 0;
const ALL_ROWS = "all rows";
const IN_VIEW = "those in view";

const searchBox = byId("search");
const filterMenu = byId("filter");
// The columns that are searched, the names first. Their texts are folded at the first search.
const searched = [columns.name, ...columns.labels].map((column) => ({ column, texts: null }));
let searchTimer = 0;

// A text in lower case and without accents.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// The rows with the wanted text in a name or a label. A number must match whole.
// Names that are the very text come first. If none is, but a label is, only its rows count.
function rowsMatching(wanted) {
  for (const entry of searched) entry.texts ??= everyRow.map((row) => folded(entry.column.text(row)));
  const contains = ({ column, texts }, row) => (column.isText ? texts[row].includes(wanted) : texts[row] === wanted);
  const equals = ({ column, texts }, row) => column.isText && texts[row] === wanted;
  const isNamedSo = (row) => equals(searched[0], row);
  const matches = everyRow.filter((row) => searched.some((entry) => contains(entry, row)));
  if (matches.some(isNamedSo)) return [...matches.filter(isNamedSo), ...matches.filter((row) => !isNamedSo(row))];
  const labelledSo = matches.filter((row) => searched.some((entry) => equals(entry, row)));
  return labelledSo.length ? labelledSo : matches;
}

function searchNow() {
  clearTimeout(searchTimer);
  const wanted = folded(searchBox.value.trim());
  change({ matches: wanted ? rowsMatching(wanted) : [] });
}

function searchSoon() {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(searchNow, SEARCH_DELAY);
}

function onlyInView(rows) {
  if (is3D()) return rows;
  const placeOf = placeOfRows();
  return rows.filter((row) => isInView(placeOf(row)));
}

// The choices in the menu, each with a function that takes rows to those that it shows.
const filters = new Map([[ALL_ROWS, (rows) => rows], [IN_VIEW, onlyInView]]);
if (drivers.size) filters.set("flagged rows", (rows) => rows.filter((row) => drivers.has(row)));
if (setAside.size) filters.set("rows set aside", (rows) => rows.filter((row) => setAside.has(row)));
if (view.nMissing.some(Boolean)) {
  filters.set("rows with missing values", (rows) => rows.filter((row) => view.nMissing[row] > 0));
}

// Lists the rows that pass the search, the filter and the selection.
function listRows(table) {
  const { selection, matches } = state;
  const filter = filters.get(filterMenu.value);
  const rows = filter(searchBox.value.trim() ? matches : everyRow);
  table.show(selection ? rows.filter((row) => selection.has(row)) : rows);
  const clear = byId("clear");
  clear.disabled = !selection;
  clear.textContent = selection ? `Clear the selection of ${counted(selection.size, "row")}` : "Clear the selection";
  byId("select").disabled = table.rows.length === everyRow.length || !table.rows.length;
}

function selectListed(table) {
  const selection = new Set(table.rows);
  searchBox.value = "";
  filterMenu.value = ALL_ROWS;
  change({ selection, matches: [] });
  byId("clear").focus();
}

function listOutliers() {
  const revealReasons = () => byId("why").scrollIntoView({ block: "center" });
  const table = new Table(byId("outliers"), [columns.name, ...columns.tests], PAGE_SIZE, revealReasons);
  function showPagesOf(pageSize) {
    table.pageSize = pageSize;
    table.show(tests.flagged);
  }
  showPagesOf(PAGE_SIZE);
  window.addEventListener("beforeprint", () => showPagesOf(MAX_PRINTED));
  window.addEventListener("afterprint", () => showPagesOf(PAGE_SIZE));
}

// Starts both tables, and returns that of all the rows.
export function start() {
  const shown = [columns.name, ...columns.labels];
  if (tests || setAside.size) shown.push(columns.verdict);
  shown.push(columns.missing, ...columns.scores);
  const table = new Table(byId("rows"), shown, PAGE_SIZE);
  for (const name of filters.keys()) filterMenu.append(new Option(name));
  follow(["selection", "matches"], () => listRows(table));
  follow(["view", "x", "y", "z"], () => {
    if (filterMenu.value === IN_VIEW) listRows(table);
  });
  filterMenu.onchange = () => listRows(table);
  searchBox.oninput = searchSoon;
  byId("filters").onsubmit = (event) => {
    event.preventDefault();
    searchNow();
    if (table.rows.length && state.matches.length) change({ chosen: table.rows[0] });
  };
  byId("select").onclick = () => selectListed(table);
  byId("clear").onclick = () => {
    change({ selection: null });
    filterMenu.focus();
  };
  if (tests?.flagged.length) listOutliers();
  return table;
}
