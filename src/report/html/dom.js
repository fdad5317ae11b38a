// Building blocks. Strings given to these always become text nodes, never markup.
/* exported html, svg, fill, button, heading, note, swatch, meter, stackList, showTooltip,
   hideTooltip, buttonChoice */
"use strict";

/** @typedef {Node|string|number|null|undefined|false|Array} Content Null and false are left out. */

/**
 * Replaces the element's children.
 * @param {Element} element
 * @param {...Content} content
 */
function fill(element, ...content) {
  element.textContent = "";
  for (const child of content.flat(Infinity)) {
    if (child != null && child !== false) element.append(child);
  }
  return element;
}

/** @param {Element} element @param {string|Object} attributes a string is the class */
function withAttributes(element, attributes) {
  const all = typeof attributes === "string" ? { class: attributes || null } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (value == null) continue;
    // The Content-Security-Policy refuses a style attribute, but not its properties.
    if (name === "style") Object.assign(element.style, value);
    else if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else element.setAttribute(name, value);
  }
  return element;
}

/** @param {string} tag @param {string|Object} attributes @param {...Content} content */
function html(tag, attributes, ...content) {
  return fill(withAttributes(document.createElement(tag), attributes), content);
}

/** @param {string} tag @param {string|Object} attributes @param {...Content} content */
function svg(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return fill(withAttributes(element, attributes), content);
}

/** @param {Content} label @param {function(Event): void} onclick @param {Object} [attributes] */
function button(label, onclick, attributes) {
  return html("button", { type: "button", onclick, ...attributes }, label);
}

/**
 * Buttons of which one is pressed.
 * @template {{name: string}} T
 * @param {Object} attributes @param {T[]} items @param {T} chosen @param {function(T): void} choose
 */
function buttonChoice(attributes, items, chosen, choose) {
  const buttons = items.map((item) => button(item.name, (event) => {
    buttons.forEach((each) => each.setAttribute("aria-pressed", each === event.currentTarget));
    choose(item);
  }, { "aria-pressed": item === chosen }));
  return html("div", { ...attributes, class: "choice", role: "group" }, buttons);
}

/** @param {string} title @param {Content} [aside] */
function heading(title, aside) {
  return html("div", "heading", html("h2", "", title), aside ? html("span", "muted", aside) : null);
}

/** @param {...Content} content */
function note(...content) {
  return html("p", "note", content);
}

/** @param {string} color a class of the style sheet that sets --color */
function swatch(color) {
  return html("span", `swatch ${color}`);
}

/** @param {?number} percent */
function meter(percent) {
  const width = `${Math.max(0, Math.min(100, percent || 0))}%`;
  return html("span", "meter", html("span", { style: { width } }));
}

/** @param {Frame[]} stack innermost first; it is shown outermost first, like a traceback */
function stackList(stack) {
  return html("ol", "stack",
    stack.map(({ kind, role, text }) => html("li", `${kind} ${role || ""}`, text)).reverse());
}

/** @param {number} x @param {number} y in the viewport @param {...Content} content */
function showTooltip(x, y, ...content) {
  const tooltip = fill(document.getElementById("tooltip"), content);
  tooltip.hidden = false;
  const gap = 14;
  const beside = (point, size, room) =>
    `${Math.max(4, point + gap + size < room ? point + gap : point - gap - size)}px`;
  const { clientWidth, clientHeight } = document.documentElement;
  tooltip.style.left = beside(x, tooltip.offsetWidth, clientWidth);
  tooltip.style.top = beside(y, tooltip.offsetHeight, clientHeight);
}

function hideTooltip() {
  document.getElementById("tooltip").hidden = true;
}
