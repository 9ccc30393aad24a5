// Elements, and numbers and names as text.
export const byId = (id) => document.getElementById(id);

// Strings among the children become text, never markup.
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const button = (text, onclick, attributes = {}) => make("button", { type: "button", onclick, ...attributes }, text);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const written = (value, digits = 4) => (Number.isNaN(value) ? "" : `${+value.toPrecision(digits)}`.replace(/^-/, "−"));

export function signed(value) {
  const size = Math.abs(value);
  return (value < 0 ? "−" : "+") + (size >= 0.005 && size < 100 ? size.toFixed(2) : written(size, size < 1 ? 1 : 3));
}

// Long names often differ only at the end, so the middle goes.
export function short(text, most) {
  const letters = [...text];
  return letters.length <= most ? text : `${letters.slice(0, most - 9).join("")}…${letters.slice(-8).join("")}`;
}

// Plotly reads tags in its text, so names go in as entities.
export const plain = (text) => text.replace(/[&<>$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
