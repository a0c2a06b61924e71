// Making elements and words. A string only ever becomes a text node.

const byId = (id) => document.getElementById(id);

/** An element from a selector such as "p.faint". Children that are null, false or "" are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  return fill(element, children);
}

function fill(element, children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

function button(classes, action, ...children) {
  const element = make(`button${classes}`, ...children);
  element.addEventListener("click", action);
  return element;
}

/** Text in which `this` is code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? make("code", part) : part));

const joined = (parts, separator) => parts.flatMap((part, index) => (index ? [separator, part] : [part]));

function scaled(value, step, units) {
  let unit = 0;
  for (; value >= step && unit + 1 < units.length; unit++) value /= step;
  return `${Number(value.toPrecision(value < 1000 ? 3 : 4))} ${units[unit]}`;
}

const durationText = (nanoseconds) => scaled(nanoseconds, 1000, ["ns", "µs", "ms", "s"]);
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const countText = (count) => count.toLocaleString("en");

/** A moment, with enough digits to tell it from one that is `precision` nanoseconds away. */
function momentText(time, precision) {
  const [unit, name] = time >= 1e9 ? [1e9, "s"] : time >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  const digits = Math.ceil(Math.log10(unit / Math.max(precision, 1)) - 1e-9);
  return `${(time / unit).toFixed(Math.max(0, digits))} ${name}`;
}

const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** The first index below `length` of which `holds` is true, given that it stays true from there on. */
function firstWhere(length, holds, from = 0) {
  let high = length;
  while (from < high) {
    const middle = (from + high) >> 1;
    if (holds(middle)) high = middle;
    else from = middle + 1;
  }
  return from;
}

