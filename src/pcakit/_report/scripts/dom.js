// Elements, and numbers and names as text.
export const byId = (id) => document.getElementById(id);

// Makes an element. Strings among the children become text, never markup.
export function make(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export function button(text, onclick, attributes = {}) {
  return make("button", { type: "button", onclick, ...attributes }, text);
}

export const grouped = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

// A number to so many significant digits, with a true minus sign. A gap is left blank.
export function written(value, digits = 4) {
  if (Number.isNaN(value)) return "";
  return String(Number(value.toPrecision(digits))).replace(/^-/, "−");
}

// A number with its sign, and with two decimals unless it is tiny or large.
export function signed(value) {
  const sign = value < 0 ? "−" : "+";
  const size = Math.abs(value);
  if (size >= 0.005 && size < 100) return sign + size.toFixed(2);
  return sign + written(size, size < 1 ? 1 : 3);
}

// A name cut to this length. Long names often differ only at the end, so the middle goes.
export function short(text, maxLength) {
  const letters = [...text];
  if (letters.length <= maxLength) return text;
  return `${letters.slice(0, maxLength - 9).join("")}…${letters.slice(-8).join("")}`;
}

// A name made safe for Plotly, which reads tags in its text.
export const escaped = (text) => text.replace(/[&<>$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
