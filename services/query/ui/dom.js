// Builds elements. A string always becomes a text node, so nothing from the lake can be markup.

/** An HTML element. Attributes named `on…` are listeners, and those that are false or null are left out. */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/** The same for SVG. */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** Replaces an element's children. They may come in nested arrays, and those that are false or null are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (isPresent(child)) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

export function link(href, ...children) {
  return h("a", { href }, children);
}

export function linkButton(href, label) {
  return h("a", { href, class: "button" }, label);
}

export function button(label, onclick, attributes = {}) {
  return h("button", { type: "button", onclick, ...attributes }, label);
}

export function muted(...children) {
  return h("span", { class: "muted" }, children);
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

function isPresent(value) {
  return value !== false && value !== null && value !== undefined;
}
