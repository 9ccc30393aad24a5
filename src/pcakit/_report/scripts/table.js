// A table of rows that sorts. It shows a page at a time, so its length costs nothing.
import { button, counted, make } from "dom.js";
import { change, follow, state } from "state.js";

const collator = new Intl.Collator(undefined, { numeric: true });

// Each row's rank, with the empty ones apart. Text is collated once for each different value.
function sortKeys({ value, isText }, rows) {
  if (!isText) return value;
  const ranks = new Map([...new Set(rows.map(value))].sort(collator.compare).map((text, rank) => [text, text === "" ? NaN : rank]));
  return (row) => ranks.get(value(row));
}

export class Table {
  #page = 0;
  #sort = null;
  #given = [];
  rows = [];

  constructor(parent, columns, pageSize, onChoose = () => {}) {
    Object.assign(this, { columns, pageSize, onChoose });
    this.heads = columns.map((column) => make("th", { scope: "col", class: column.isText ? "text" : "" }, button(column.name, () => this.#sortBy(column))));
    this.body = make("tbody", { onkeydown: (event) => this.#step(event) });
    this.status = make("span", { role: "status" });
    [this.back, this.next] = [["Previous", -1], ["Next", 1]].map(([text, way]) => button(text, () => this.#turn(this.#page + way)));
    const table = make("table", {}, make("thead", {}, make("tr", {}, ...this.heads)), this.body);
    parent.append(make("div", { class: "scroll" }, table), make("p", { class: "faint" }, make("span", { class: "on-screen" }, this.back, " ", this.next, " "), this.status));
    follow("chosen", () => this.#reveal());
  }

  show(rows) {
    this.#given = this.rows = rows;
    if (this.#sort) {
      const { column, way } = this.#sort, keyOf = sortKeys(column, rows);
      const keyed = rows.map((row) => [way * keyOf(row), row]).map(([key, row]) => [Number.isNaN(key) ? Infinity : key, row]);
      this.rows = keyed.sort((a, b) => (a[0] === b[0] ? 0 : a[0] - b[0])).map(([, row]) => row);
    }
    this.#turn(0);
  }

  #sortBy(column) {
    this.#sort = { column, way: this.#sort?.column === column ? -this.#sort.way : 1 };
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[this.columns.indexOf(column)].setAttribute("aria-sort", this.#sort.way > 0 ? "ascending" : "descending");
    this.show(this.#given);
  }

  #turn(page) {
    const { rows, pageSize } = this, nPages = Math.max(1, Math.ceil(rows.length / pageSize));
    this.#page = Math.min(Math.max(page, 0), nPages - 1);
    const first = this.#page * pageSize, shown = rows.slice(first, first + pageSize), focused = document.activeElement;
    this.body.replaceChildren(...shown.map((row) => this.#line(row)));
    [this.back.disabled, this.next.disabled] = [this.#page === 0, this.#page === nPages - 1];
    this.back.hidden = this.next.hidden = nPages === 1;
    if (focused.disabled) (focused === this.back ? this.next : this.back).focus();
    const span = nPages > 1 ? `${(first + 1).toLocaleString("en")} to ${(first + shown.length).toLocaleString("en")} of ` : "";
    this.status.textContent = span + counted(rows.length, "row");
  }

  #line(row) {
    const [name, ...others] = this.columns, onclick = () => { change({ chosen: row }); this.onChoose(); };
    const cells = others.map((column) => make("td", { class: column.isText ? "text" : "" }, column.text(row)));
    return make("tr", { onclick, "data-row": row, "aria-current": row === state.chosen }, make("th", { scope: "row" }, button(name.text(row), null)), ...cells);
  }

  #reveal() {
    const at = this.rows.indexOf(state.chosen), page = Math.floor(at / this.pageSize);
    if (at >= 0 && page !== this.#page) this.#turn(page);
    for (const line of this.body.children) line.setAttribute("aria-current", +line.dataset.row === state.chosen);
  }

  #step(event) {
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: this.pageSize, PageUp: -this.pageSize, End: Infinity, Home: -Infinity }[event.key];
    if (!by) return;
    event.preventDefault();
    const at = Math.min(Math.max(this.rows.indexOf(+event.target.closest("tr").dataset.row) + by, 0), this.rows.length - 1);
    if (Math.floor(at / this.pageSize) !== this.#page) this.#turn(Math.floor(at / this.pageSize));
    this.body.children[at % this.pageSize].querySelector("button").focus();
  }
}
