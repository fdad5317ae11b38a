// The cache's segments at an error, as a map of used and free blocks and as a table.
/* global html, svg, heading, note, swatch, stackList, showTooltip, hideTooltip, sortableTable,
   textColumn, numberColumn, CATEGORIES, categoryOf, describeCall, formatBytes, formatCount,
   counted, highestOf, sumOf, joinKnown, NO_STACK, UNKNOWN */
/* exported segmentsSection */
"use strict";

/**
 * @typedef {{offset: number, bytes: number, used: number, count: number, place: ?Object}} Block
 *   A tensor; or several small ones and the gaps between them, with the place of the largest; or,
 *   with a count of 0, free space.
 * @typedef {{address: ?string, bytes: number, free: number, largestFree: number,
 *            expandable: boolean, blocks: Block[]}} Segment
 */

const MAP_WIDTH = 1000;
const MAP_ROW_HEIGHT = 15;
const MAP_ROW_GAP = 3;
const [FEWEST_MAP_ROWS, USUAL_MAP_ROWS] = [4, 16];
const NARROWEST_DIVIDED = 3; // in a narrower block or segment, dividing lines would hide the color

/** @param {Object} map as report/json/segment_map.h has it @returns {Segment[]} most free first */
function readSegments({ segments, places }) {
  return segments.map((segment) => {
    const { address, bytes, largest_free_bytes: largestFree, expandable } = segment;
    const blocks = [];
    let end = 0;
    const freeUpTo = (offset) => {
      if (offset > end) blocks.push({ offset: end, bytes: offset - end, used: 0, count: 0 });
    };
    for (const [offset, length, place, used = length, count = 1] of segment.blocks) {
      freeUpTo(offset);
      blocks.push({ offset, bytes: length, used, count, place: places[place] });
      end = offset + length;
    }
    freeUpTo(bytes);
    return { address, bytes, free: bytes - segment.used_bytes, largestFree, expandable, blocks };
  });
}

/** @param {Object} place */
function lineOf(place) {
  return describeCall(place) || NO_STACK;
}

/** @param {Block} block @returns {string} */
function describeBlock({ bytes, used, count, place }) {
  if (!count) return `${formatBytes(bytes)} free`;
  const { name } = categoryOf(place.category);
  if (count === 1) return `${formatBytes(bytes)} · ${name}`;
  return `${formatBytes(used)} in ${counted(count, "small block")}, spread over ` +
    `${formatBytes(bytes)}. The largest: ${name}`;
}

/**
 * Puts each segment in the first row that has room. Only one that is longer than a row is broken.
 * @param {Segment[]} segments @param {number} rowBytes
 * @returns {number[]} where each starts, in bytes, with the rows laid end to end
 */
function packRows(segments, rowBytes) {
  const filled = [];
  return segments.map(({ bytes }) => {
    let row = filled.findIndex((taken) => taken + bytes <= rowBytes);
    if (row < 0) row = filled.length;
    const start = row * rowBytes + (filled[row] || 0);
    for (let left = bytes; left > 0; left -= rowBytes, row++) {
      filled[row] = (filled[row] || 0) + Math.min(left, rowBytes);
    }
    return start;
  });
}

/** @param {Segment[]} segments @param {number} rowBytes @returns {Element} */
function segmentMap(segments, rowBytes) {
  const starts = packRows(segments, rowBytes);
  const pitch = MAP_ROW_HEIGHT + MAP_ROW_GAP;
  const units = (bytes) => MAP_WIDTH * bytes / rowBytes;
  const owners = new Map();
  const rectangles = (start, bytes, className, owner) => {
    const drawn = [];
    for (let row = Math.floor(start / rowBytes); row * rowBytes < start + bytes; row++) {
      const from = Math.max(0, start - row * rowBytes);
      const to = Math.min(rowBytes, start + bytes - row * rowBytes);
      drawn.push(svg("rect", { class: className, x: units(from), y: row * pitch,
        width: units(to - from), height: MAP_ROW_HEIGHT }));
      owners.set(drawn[drawn.length - 1], owner);
    }
    return drawn;
  };
  const [used, free, outlines] = [[], [], []];
  segments.forEach((segment, index) => {
    for (const block of segment.blocks) {
      const width = units(block.bytes) < NARROWEST_DIVIDED ? "narrow" : "broad";
      const className = block.count ? `block ${categoryOf(block.place.category).color}` : "gap";
      // A tiny tensor that pins a large segment is the one to see, so it gets an outline.
      const pins = block.count && segment.free > 20 * block.bytes && block.bytes < rowBytes / 500 &&
        segment.free > rowBytes / 100;
      (block.count ? used : free).push(rectangles(starts[index] + block.offset, block.bytes,
        `${className} ${pins ? "pinning" : width}`, { segment, block }));
    }
    if (units(segment.bytes) >= NARROWEST_DIVIDED) {
      outlines.push(rectangles(starts[index], segment.bytes, "outline"));
    }
  });
  const end = highestOf(segments.map(({ bytes }, index) => starts[index] + bytes));
  const height = Math.ceil(end / rowBytes) * pitch;
  const onpointermove = ({ target, clientX, clientY }) => {
    if (!owners.get(target)) return hideTooltip();
    const { segment, block } = owners.get(target);
    return showTooltip(clientX, clientY, html("strong", "", describeBlock(block)),
      block.count > 0 && html("div", "code", lineOf(block.place)),
      html("div", "muted", `In a segment of ${formatBytes(segment.bytes)}, `,
        `${formatBytes(segment.free)} of it free`));
  };
  return svg("svg", { id: "segment-map", role: "img", viewBox: `0 0 ${MAP_WIDTH} ${height}`,
    "aria-label": "The segments' used and free blocks. The table below lists them.",
    preserveAspectRatio: "none", height, onpointermove, onpointerleave: hideTooltip },
  free, used, outlines);
}

/** @param {Segment[]} segments @returns {Element} */
function segmentTable(segments) {
  const heldBy = ({ blocks }) => {
    const used = blocks.filter(({ count }) => count).sort((a, b) => b.used - a.used);
    if (!used.length) return "Empty";
    const others = sumOf(used.map(({ count }) => count)) - 1;
    return joinKnown([lineOf(used[0].place), others && `and ${formatCount(others)} more`], " ");
  };
  const lines = new Map(segments.map((segment) => [segment, heldBy(segment)]));
  const blockTable = ({ blocks, address, expandable }) => [
    note(joinKnown([address, expandable && "expandable"])),
    sortableTable({
      columns: [
        numberColumn("Offset", (block) => block.offset, formatBytes, { largestFirst: false }),
        textColumn("Block", (block) => block.bytes, { largestFirst: true, show: (block) =>
          [swatch(block.count ? categoryOf(block.place.category).color : "unused"),
            describeBlock(block)] }),
        textColumn("Allocated under", (block) => block.count ? lineOf(block.place) : UNKNOWN,
          { className: "code wide" }),
      ],
      rows: blocks,
      sortBy: 0,
      limit: 12,
      expand: ({ place }) => place && place.stack.length ? stackList(place.stack)
        : note(place ? `${NO_STACK}.` : "Free."),
    }).element];
  return sortableTable({
    id: "by-segment",
    columns: [
      textColumn("Segment held by", (segment) => lines.get(segment), { className: "code wide" }),
      numberColumn("Size", (segment) => segment.bytes, formatBytes),
      numberColumn("Free", (segment) => segment.free, formatBytes),
      numberColumn("Largest free block", (segment) => segment.largestFree || null, formatBytes,
        { className: "number minor" }),
    ],
    rows: segments,
    sortBy: 2,
    limit: 5,
    expand: blockTable,
  }).element;
}

/** @param {?Object} oom @param {string} caption @returns {Content} */
function segmentsSection(oom, caption) {
  const map = oom && oom.segment_map;
  if (!map || !(map.segments || []).some((segment) => segment && segment.bytes > 0)) return null;
  const segments = readSegments(map);
  const total = sumOf(segments.map(({ bytes }) => bytes));
  const longest = highestOf([oom.requested_bytes, ...segments.map(({ bytes }) => bytes)]);
  const rowBytes = Math.ceil(Math.max(total / USUAL_MAP_ROWS,
    segments.length < FEWEST_MAP_ROWS * 2 ? longest : Math.min(longest, total / FEWEST_MAP_ROWS)));
  const toScale = (name, bytes, color) => bytes > 0 && html("div", "to-scale",
    `${name}: ${formatBytes(bytes)}`, bytes > rowBytes && ", which is longer than a row",
    html("span", { class: color, style: { width: `${Math.min(100, 100 * bytes / rowBytes)}%` } }));
  const used = new Set(map.places.map(({ category }) => categoryOf(category)));
  const unlisted = map.segment_count - segments.length;
  return [
    heading("Segments at the error", caption),
    html("div", "panel",
      html("p", { id: "segments-summary" }, `PyTorch had ${formatBytes(map.bytes)} in `,
        `${counted(map.segment_count, "segment")}, and ${formatBytes(map.free_bytes)} of it was `,
        "free. A tensor needs one free block that is large enough."),
      toScale("The request", oom.requested_bytes, "request"),
      toScale("The largest free block", map.largest_free_bytes, "unused"),
      segmentMap(segments, rowBytes),
      html("div", "toolbar note",
        html("span", "", `A row is ${formatBytes(rowBytes)}. `,
          "Segments are outlined, and those with the most free space come first.",
          unlisted > 0 && ` ${formatCount(unlisted)} with less free space are left out.`),
        html("span", "group", [...CATEGORIES.values()].filter((category) => used.has(category))
          .map(({ name, color }) => html("span", "", swatch(color), name)),
        html("span", "", swatch("unused"), "Free")))),
    html("div", "panel flush below", segmentTable(segments)),
  ];
}
