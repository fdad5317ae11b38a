// The flame graph of holders, drawn from the outermost frame down, or inverted.
/* global html, fill, showTooltip, hideTooltip, formatBytes, formatPercent, counted, share,
   joinKnown, categoryOf, NO_STACK, THE_REST */
/* exported FlameGraph, holderMatches */
"use strict";

/**
 * @typedef {{ofTensors: boolean, folded: boolean, inverted: boolean}} FlameOptions
 * @typedef {Object} FlameNode
 * @property {Frame} frame
 * @property {?FlameNode} parent
 * @property {Map<string, FlameNode>} children by the text of their frames
 * @property {number} bytes
 * @property {?number} count
 * @property {Holder[]} holders all that lie beneath it
 */

const FLAME_ROW_HEIGHT = 22;
const NARROWEST_FRAME_PERCENT = 0.2;

/** @param {string} text @param {string} query in lower case */
function textMatches(text, query) {
  return text.toLowerCase().includes(query);
}

/** @param {Holder} holder @param {string} query in lower case */
function holderMatches(holder, query) {
  const { owner, library, where, node, category } = holder;
  const names = [owner, library, where, node, category && categoryOf(category).name];
  return textMatches(joinKnown(names), query) ||
    holder.stack.some((frame) => textMatches(frame.text, query));
}

/** @param {string} text @returns {Frame} one that stands for something other than code */
function labelFrame(text) {
  return { text, short: text, kind: "other" };
}

/**
 * Keeps the user's frames and, of each run of frames in one file of a library, the innermost.
 * @param {Frame[]} path outermost first
 */
function foldFrames(path) {
  return path.filter(({ kind, role }) => kind === "python" && role !== "wrapper")
    .filter(({ role, file }, index, kept) =>
      role !== "library" || !kept[index + 1] || kept[index + 1].file !== file);
}

/** @param {Holder} holder @param {FlameOptions} options @returns {Frame[]} from the top down */
function flamePath(holder, { ofTensors, folded, inverted }) {
  const { stack, owner, kind, where, node, cache, category } = holder;
  let path = stack.slice().reverse();
  if (folded && path.some((frame) => frame.kind === "python")) {
    path = foldFrames(path);
    if (!ofTensors && !cache) path.push({ ...labelFrame(owner || "Native code"), kind: "native" });
  }
  if (node) path.push({ ...labelFrame(node), kind: "native" });
  if (!path.length) {
    path.push(labelFrame(!cache && owner || where || (kind || category ? NO_STACK : THE_REST)));
  }
  if (inverted) path.reverse();
  // A cache comes first, since the frames only say what made it grow.
  if (!ofTensors) return cache ? [labelFrame(owner), ...path] : path;
  if (!category) return path;
  const { name, color } = categoryOf(category);
  return [{ ...labelFrame(name), kind: `category ${color}` }, ...path];
}

/** @param {Holder[]} holders @param {FlameOptions} options @returns {FlameNode} */
function flameTree(holders, options) {
  const newNode = (frame, parent) =>
    ({ frame, parent, children: new Map(), bytes: 0, count: null, holders: [] });
  const root = newNode(labelFrame(options.ofTensors ? "All tensors" : "All holders"), null);
  for (const holder of holders) {
    let node = root;
    for (const frame of flamePath(holder, options)) {
      if (!node.children.has(frame.text)) node.children.set(frame.text, newNode(frame, node));
      node = node.children.get(frame.text);
    }
    for (; node; node = node.parent) {
      node.bytes += holder.bytes || 0;
      if (holder.count != null) node.count += holder.count;
      node.holders.push(holder);
    }
  }
  return root;
}

class FlameGraph {
  /** @param {Holder[]} holders @param {FlameOptions} options */
  constructor(holders, options) {
    this.root = flameTree(holders, options);
    this.unit = options.ofTensors ? "tensor" : "allocation";
    this.query = "";
    this.matching = new Set();
    /** @type {Map<FlameNode, HTMLElement>} */
    this.boxes = new Map();
    this.rows = html("div", "flame-rows");
    this.element = html("div", { id: "flame", role: "group", "aria-label": "Flame graph",
      onpointerleave: hideTooltip, onfocusout: hideTooltip }, this.rows);
    this.draw(this.root);
  }

  /** @param {string} query in lower case @param {Holder[]} matching */
  highlight(query, matching) {
    this.query = query;
    this.matching = new Set(matching);
    this.boxes.forEach((box, node) => this.tint(box, node));
  }

  /** Frames on the way to a match stay lit, so that one too narrow to draw can be found. */
  tint(box, node) {
    const searching = this.query !== "";
    box.classList.toggle("match",
      searching && node !== this.root && textMatches(node.frame.text, this.query));
    box.classList.toggle("faded",
      searching && !node.holders.some((holder) => this.matching.has(holder)));
  }

  /** @param {FlameNode} zoomed takes the whole width */
  draw(zoomed) {
    this.boxes.clear();
    const ancestors = [];
    for (let node = zoomed.parent; node; node = node.parent) ancestors.unshift(node);
    ancestors.forEach((node, depth) => this.addBox(node, depth, 0, 100).classList.add("ancestor"));
    let deepest = 0;
    const place = (node, depth, left, width) => {
      this.addBox(node, depth, left, width);
      deepest = Math.max(deepest, depth);
      let childLeft = left;
      for (const child of [...node.children.values()].sort((a, b) => b.bytes - a.bytes)) {
        const childWidth = share(child.bytes, zoomed.bytes);
        if (childWidth < NARROWEST_FRAME_PERCENT) break;
        place(child, depth + 1, childLeft, childWidth);
        childLeft += childWidth;
      }
    };
    place(zoomed, ancestors.length, 0, 100);
    fill(this.rows, [...this.boxes.values()]);
    this.rows.style.height = `${(deepest + 1) * FLAME_ROW_HEIGHT}px`;
    this.rovingBox = this.boxes.get(zoomed);
    this.rovingBox.tabIndex = 0;
  }

  addBox(node, depth, left, width) {
    const box = html("button", {
      type: "button",
      class: `frame ${node.frame.kind} ${node.frame.role || ""}`,
      tabindex: -1,
      style: { top: `${depth * FLAME_ROW_HEIGHT}px`, left: `${left}%`, width: `${width}%` },
      onclick: () => this.zoomTo(node),
      onkeydown: (event) => this.pressKey(event, node),
      onpointermove: (event) => this.describe(node, event.clientX, event.clientY),
    }, width > 2 && [html("span", "name", node.frame.short),
      width > 20 && html("span", "size", formatBytes(node.bytes))]);
    if (width <= 2) box.setAttribute("aria-label", node.frame.short);
    this.tint(box, node);
    this.boxes.set(node, box);
    return box;
  }

  zoomTo(node) {
    this.draw(node);
    this.rovingBox.focus({ preventScroll: true });
    hideTooltip();
  }

  /** The graph is one tab stop; the arrow keys move within it. */
  pressKey(event, node) {
    const drawnUnder = (parent) => [...this.boxes.keys()].filter((each) => each.parent === parent);
    const siblings = drawnUnder(node.parent);
    const target = {
      ArrowUp: node.parent,
      ArrowDown: drawnUnder(node)[0],
      ArrowLeft: siblings[siblings.indexOf(node) - 1],
      ArrowRight: siblings[siblings.indexOf(node) + 1],
    }[event.key];
    if (event.key === "Escape") this.zoomTo(this.root);
    if (!target) return;
    event.preventDefault();
    this.rovingBox.tabIndex = -1;
    this.rovingBox = this.boxes.get(target);
    this.rovingBox.tabIndex = 0;
    this.rovingBox.focus();
    const { left, bottom } = this.rovingBox.getBoundingClientRect();
    this.describe(target, left, bottom);
  }

  describe({ frame, bytes, count }, x, y) {
    showTooltip(x, y, html("div", "code", frame.text), html("strong", "", formatBytes(bytes)),
      " · ", joinKnown([formatPercent(share(bytes, this.root.bytes)),
        count != null && counted(count, this.unit)]));
  }
}
