// A table of rows that sorts. It shows a page at a time, so its length costs nothing.
import { button, counted, grouped, make } from "dom.js";
import { change, follow, state } from "state.js";

const collator = new Intl.Collator(undefined, { numeric: true });

const clamped = (value, low, high) => Math.min(Math.max(value, low), high);
const classOf = (column) => (column.isText ? "text" : "");

// A function that gives each row's number to sort by, or NaN if it is empty. Each different text is collated once.
function sortKeys({ value, isText }, rows) {
  if (!isText) return value;
  const texts = [...new Set(rows.map(value))].sort(collator.compare);
  const ranks = new Map(texts.map((text, rank) => [text, text === "" ? NaN : rank]));
  return (row) => ranks.get(value(row));
}

// The rows in a column's order, rising for a `direction` of 1 and falling for −1. The empty ones come last.
function sorted(rows, { column, direction }) {
  const keyOf = sortKeys(column, rows);
  const keyed = rows.map((row) => {
    const key = direction * keyOf(row);
    return { row, key: Number.isNaN(key) ? Infinity : key };
  });
  keyed.sort((a, b) => (a.key === b.key ? 0 : a.key - b.key));
  return keyed.map(({ row }) => row);
}

export class Table {
  #page = 0;
  #sort = null;
  #unsorted = [];
  // The rows of all its pages, in the order shown.
  rows = [];

  constructor(parent, columns, pageSize, onChoose = () => {}) {
    this.columns = columns;
    this.pageSize = pageSize;
    this.onChoose = onChoose;
    this.heads = columns.map((column) => {
      const sortButton = button(column.name, () => this.#sortBy(column));
      return make("th", { scope: "col", class: classOf(column) }, sortButton);
    });
    this.body = make("tbody", { onkeydown: (event) => this.#moveFocus(event) });
    this.status = make("span", { role: "status" });
    this.previous = button("Previous", () => this.#turnTo(this.#page - 1));
    this.next = button("Next", () => this.#turnTo(this.#page + 1));
    const table = make("table", {}, make("thead", {}, make("tr", {}, ...this.heads)), this.body);
    const pager = make("span", { class: "on-screen" }, this.previous, " ", this.next, " ");
    parent.append(make("div", { class: "scroll" }, table), make("p", { class: "faint" }, pager, this.status));
    follow(["chosen"], () => this.#revealChosen());
  }

  show(rows) {
    this.#unsorted = rows;
    this.rows = this.#sort ? sorted(rows, this.#sort) : rows;
    this.#turnTo(0);
  }

  // Sorts by a column, or reverses the order if it already does.
  #sortBy(column) {
    const direction = this.#sort?.column === column ? -this.#sort.direction : 1;
    this.#sort = { column, direction };
    for (const head of this.heads) head.removeAttribute("aria-sort");
    this.heads[this.columns.indexOf(column)].setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
    this.show(this.#unsorted);
  }

  #turnTo(page) {
    const { rows, pageSize } = this;
    const nPages = Math.max(1, Math.ceil(rows.length / pageSize));
    this.#page = clamped(page, 0, nPages - 1);
    const first = this.#page * pageSize;
    const shown = rows.slice(first, first + pageSize);
    const focused = document.activeElement;
    this.body.replaceChildren(...shown.map((row) => this.#line(row)));
    this.previous.disabled = this.#page === 0;
    this.next.disabled = this.#page === nPages - 1;
    this.previous.hidden = nPages === 1;
    this.next.hidden = nPages === 1;
    if (focused.disabled) {
      const otherButton = focused === this.previous ? this.next : this.previous;
      otherButton.focus();
    }
    const span = nPages > 1 ? `${grouped(first + 1)} to ${grouped(first + shown.length)} of ` : "";
    this.status.textContent = span + counted(rows.length, "row");
  }

  #line(row) {
    const [nameColumn, ...otherColumns] = this.columns;
    // The button only takes the focus. Its clicks reach the line.
    const head = make("th", { scope: "row" }, button(nameColumn.text(row), null));
    const cells = otherColumns.map((column) => make("td", { class: classOf(column) }, column.text(row)));
    const onclick = () => {
      change({ chosen: row });
      this.onChoose();
    };
    return make("tr", { onclick, "data-row": row, "aria-current": row === state.chosen }, head, ...cells);
  }

  // Turns to the page with this position among the rows, unless it is shown.
  #turnToPosition(position) {
    const page = Math.floor(position / this.pageSize);
    if (page !== this.#page) this.#turnTo(page);
  }

  #revealChosen() {
    const position = this.rows.indexOf(state.chosen);
    if (position >= 0) this.#turnToPosition(position);
    for (const line of this.body.children) line.setAttribute("aria-current", Number(line.dataset.row) === state.chosen);
  }

  #moveFocus(event) {
    const { pageSize } = this;
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: pageSize, PageUp: -pageSize, End: Infinity, Home: -Infinity };
    const step = steps[event.key];
    if (!step) return;
    event.preventDefault();
    const focusedRow = Number(event.target.closest("tr").dataset.row);
    const position = clamped(this.rows.indexOf(focusedRow) + step, 0, this.rows.length - 1);
    this.#turnToPosition(position);
    this.body.children[position % pageSize].querySelector("button").focus();
  }
}
