// The ways to colour the points. Each has a `legend` and a `group` for each row, or else a `number` for each row.
// Its `key` stands for it in the state, and its `section` is its heading in the menu.
import { columns } from "columns.js";
import { drivers, setAside, tests, valueOf, variables, view } from "data.js";
import { written } from "dom.js";

export const RED = view.palette[5];

function byLabel({ name, legend, values, dates }, index) {
  const common = { name, text: columns.labels[index].text, key: `label ${index}`, section: "Labels" };
  // A gap has the value −1, and comes first in `legend.of`.
  if (legend) return { ...common, legend, group: (row) => legend.of[values[row] + 1] };
  return { ...common, dates, number: (row) => values[row] };
}

// Colours in two groups, of which the second holds the marked rows.
function byMark(name, groups, marked) {
  const legend = { groups, colors: ["#8fb4cc", RED] };
  const group = (row) => (marked.has(row) ? 1 : 0);
  return { name, legend, group, text: (row) => groups[group(row)], key: name, section: "Findings", lastOnTop: true };
}

function byVariable(variable, prepared) {
  const number = (row) => valueOf(variable, prepared[row]);
  const text = (row) => written(number(row), 6);
  return { name: variables.names[variable], number, text, key: `variable ${variable}`, section: "Variables" };
}

export const colorings = [];
for (const [index, label] of view.labels.entries()) {
  if (label.colors) colorings.push(byLabel(label, index));
}
if (tests) colorings.push(byMark("outliers", ["not flagged", "flagged"], drivers));
if (setAside.size) colorings.push(byMark("robust fit", ["fitted", "set aside"], setAside));
for (const [index, variable] of variables.held.entries()) {
  if (variable < variables.nNumbers) colorings.push(byVariable(variable, variables.values[index]));
}
