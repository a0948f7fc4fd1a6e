// Builds elements. A string only ever becomes a text node or an attribute's value.

// Control, formatting and direction characters could hide or reorder their neighbours, so they are spelt out.
const invisible = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;
const visible = (text) => text.replace(invisible, (char) => `\\u{${char.codePointAt(0).toString(16)}}`);

const isPresent = (value) => value !== undefined && value !== null && value !== false;

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') element.addEventListener(name.slice('on'.length), value);
    else if (name === 'title' || name === 'aria-label') element.setAttribute(name, visible(value));
    else if (isPresent(value)) element.setAttribute(name, value === true ? '' : value);
  }
  return fill(element, children);
}

// fill replaces an element's children. They may be nested in arrays, and absent ones are skipped.
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent).map((child) => (child instanceof Node ? child : visible(String(child)))));
  return element;
}

export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// share is a length as a part of an SVG's width, so that charts follow their container without redrawing.
export const share = (part, whole) => `${(whole ? (100 * part) / whole : 0).toFixed(3)}%`;
