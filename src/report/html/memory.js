// What memory is for: the categories, and a bar that divides an amount among them.
/* global html, swatch, formatBytes, joinKnown, sumOf */
/* exported CATEGORIES, categoryOf, tensorParts, partsBar, describeLine, describeCall */
"use strict";

/** @typedef {{name: string, color: string, bytes: ?number}} Part */

const SMALLEST_PART = 0.001; // about a pixel of the bar

/** From the longest lived to the shortest, which is the order in which they are stacked. */
const CATEGORIES = new Map([
  ["parameter", "Parameters"], ["optimizer", "Optimizer state"], ["communication", "Communication"],
  ["workspace", "Workspace"], ["other", "Other tensors"], ["gradient", "Gradients"],
  ["kv_cache", "KV cache"], ["activation", "Activations"], ["temporary", "Temporaries"],
].map(([key, name]) => [key, { name, color: `for-${key}` }]));

/** @param {?string} key @returns {{name: string, color: string}} */
function categoryOf(key) {
  return CATEGORIES.get(key) || CATEGORIES.get("other");
}

/** @param {{where: ?string, inner: ?string, node: ?string}} place @returns {string} */
function describeLine({ where, inner, node }) {
  return joinKnown([where, inner !== where && inner, node], " > ");
}

/**
 * A helper's line says little, so this puts the user's line that called it in front.
 * @param {{where: ?string, inner: ?string, node: ?string, stack: Frame[]}} place @returns {string}
 */
function describeCall(place) {
  const caller = place.stack.filter(({ role, line }) => role === "user" && line)[1];
  return joinKnown([caller && caller.line, describeLine(place)], " > ");
}

/** @param {Object} moment of the tensors @returns {Part[]} which sum to what was reserved */
function tensorParts({ categories, tensor_bytes: tensors, reserved_bytes: reserved }) {
  return [
    ...[...CATEGORIES].map(([key, category]) => ({ ...category, bytes: (categories || {})[key] }))
      .filter(({ bytes }) => bytes > 0).sort((a, b) => b.bytes - a.bytes),
    { name: "Unused cache", color: "unused", bytes: reserved == null ? null : reserved - tensors },
  ];
}

/** @param {Part[]} all @returns {Content} a bar, with a legend that gives each part's size */
function partsBar(all) {
  const total = sumOf(all.map(({ bytes }) => bytes));
  const parts = all.filter(({ bytes }) => bytes > total * SMALLEST_PART);
  return parts.length > 0 && html("div", "parts",
    html("div", { class: "stacked", "aria-hidden": true }, parts.map(({ name, color, bytes }) =>
      html("span", { class: color, title: `${name}: ${formatBytes(bytes)}`,
        style: { flexGrow: 1000 * bytes / total } }))),
    html("div", "group small", parts.map(({ name, color, bytes }) =>
      html("span", "part", swatch(color), `${name} `, html("strong", "", formatBytes(bytes))))));
}
