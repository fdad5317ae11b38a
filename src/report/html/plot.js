// Draws series on a shared time axis as SVG. It keeps no state: timeline.js does.
/* global svg, highestOf, formatBytes, formatCount, formatSeconds */
/* exported drawPlot, slotsOf, peakBetween, timeScale, byteTicks, decimalTicks, formatMoment */
"use strict";

/**
 * @typedef {{start: number, step: number, values: Array<?number>}} Slots
 * @typedef {{name: string, color: string, slots: Slots, format: Function, hidden?: boolean}} Series
 * @typedef {{from: number, to: number}} Span In seconds.
 * @typedef {{value: number, label: string}} Tick
 * @typedef {{title?: string, height: number, series: Series[], ticks: function(number): Tick[]}}
 *   Panel
 * @typedef {{limit: ?number, peakTime: ?number, peakBytes: ?number, marks: Object[],
 *            ooms: Object[], byStep: ?boolean}} Annotations A file without times is drawn by step.
 */

const PLOT_MARGIN = { left: 62, right: 10, top: 26, between: 38, bottom: 26 };
const LABEL_CHARACTER_WIDTH = 6.8;

/** @param {{start_s: ?number, step_s: ?number}} source @param {string} key @returns {Slots} */
function slotsOf(source, key) {
  const values = source.step_s > 0 && source[key] || [];
  return { start: source.start_s || 0, step: source.step_s || 1, values };
}

/** @returns {?number} the highest known value from index `first` up to `end` */
function peakOfSlots(values, first, end) {
  const known = values.slice(Math.max(0, first), Math.max(0, end)).filter((value) => value != null);
  return known.length ? highestOf(known) : null;
}

/** @param {Slots} slots @param {number} from @param {number} to @returns {?number} */
function peakBetween({ start, step, values }, from, to) {
  const indexAt = (time) => Math.floor((time - start) / step);
  return peakOfSlots(values, indexAt(from), indexAt(to) + 1);
}

/**
 * Merges slots until each step is a pixel or more wide. A step takes its highest value, so that
 * no spike is lost.
 * @param {Slots} slots @param {Span} span @param {number} pixels
 * @returns {Array<Span & {value: ?number}>}
 */
function thin({ start, step, values }, span, pixels) {
  const group = Math.max(1, Math.ceil((span.to - span.from) / step / pixels));
  const first = Math.max(0, Math.floor((span.from - start) / step / group) * group);
  const steps = [];
  for (let index = first; index < values.length && start + index * step < span.to; index += group) {
    const end = Math.min(values.length, index + group);
    const value = peakOfSlots(values, index, end);
    steps.push({ from: start + index * step, to: start + end * step, value });
  }
  return steps;
}

/** @param {Span} span @param {number} width of the whole plot, in pixels */
function timeScale(span, width) {
  const left = PLOT_MARGIN.left;
  const right = Math.max(left + 1, width - PLOT_MARGIN.right);
  const perPixel = (span.to - span.from) / (right - left);
  return {
    left,
    right,
    perPixel,
    shows: (time) => time != null && time >= span.from && time <= span.to,
    x: (time) => Math.max(left, Math.min(right, left + (time - span.from) / perPixel)),
    time: (x) => span.from + (Math.max(left, Math.min(right, x)) - left) * perPixel,
  };
}

/** @returns {number} the first of 1, 2, 5, 10, 20... times a power of ten that is large enough */
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function ticksUpTo(highest, step, label) {
  return Array.from({ length: Math.max(1, Math.ceil(highest / step)) + 1 }, (_, index) =>
    ({ value: index * step, label: label(index * step) }));
}

/** @param {number} highest @returns {Tick[]} */
function byteTicks(highest) {
  const step = 2 ** Math.ceil(Math.log2(Math.max(1, highest / 7)));
  return ticksUpTo(highest, step, (bytes) => formatBytes(bytes).replace(/\.00|(\.\d)0/, "$1"));
}

/** @param {number} highest @returns {Tick[]} */
function decimalTicks(highest) {
  const step = roundStep((highest || 1) / 2);
  return ticksUpTo(highest, step, (value) => String(Number(value.toPrecision(6))));
}

/** @param {number} moment @param {number} resolution @param {?boolean} byStep */
function formatMoment(moment, resolution, byStep) {
  return byStep ? `step ${formatCount(Math.floor(moment))}` : formatSeconds(moment, resolution);
}

function drawTimeAxis(span, scale, bottom, byStep) {
  const least = scale.perPixel * (span.to < 120 ? 70 : 110); // minutes make longer labels
  const clockSteps = [15, 30, 60, 120, 300, 600, 900, 1800, 3600];
  const step = byStep ? roundStep(Math.max(1, least)) : least <= 10 ? roundStep(least)
    : clockSteps.find((seconds) => seconds >= least) || 3600 * roundStep(least / 3600);
  const ticks = [];
  for (let index = Math.ceil(span.from / step); index * step <= span.to; index++) {
    const x = scale.x(index * step);
    const anchor = x > scale.right - 24 ? "end" : "middle";
    ticks.push(svg("line", { class: "axis", x1: x, x2: x, y1: bottom, y2: bottom + 4 }),
      svg("text", { x, y: bottom + 18, "text-anchor": anchor },
        formatMoment(index * step, step, byStep)));
  }
  return svg("g", "time-axis", ticks);
}

/** Unknown values leave a gap. */
function drawSeries(series, span, scale, y) {
  const runs = [[]];
  for (const step of thin(series.slots, span, scale.right - scale.left)) {
    if (step.value == null) runs.push([]);
    else runs[runs.length - 1].push(step);
  }
  const x = (time) => scale.x(time).toFixed(1);
  let line = "";
  let area = "";
  for (const run of runs.filter((steps) => steps.length)) {
    const outline = run.map((step) => `V${y(step.value).toFixed(1)}H${x(step.to)}`).join("");
    line += `M${x(run[0].from)} ${y(run[0].value).toFixed(1)}${outline}`;
    area += `M${x(run[0].from)} ${y(0)}${outline}V${y(0)}Z`;
  }
  return svg("g", `series ${series.color}`,
    svg("path", { class: "area", d: area }), svg("path", { class: "line", d: line }));
}

/** @returns {function(number, string, string): ?Element} gives a label only where it has room */
function labelRow(scale, y) {
  const taken = [];
  return (x, text, className) => {
    const short = text.length > 28 ? `${text.slice(0, 27)}…` : text;
    const width = short.length * LABEL_CHARACTER_WIDTH;
    const left = Math.max(scale.left, Math.min(scale.right - width, x - width / 2));
    if (taken.some(([from, to]) => left < to + 10 && left + width > from - 10)) return null;
    taken.push([left, left + width]);
    return svg("text", { class: className, x: left + width / 2, y, "text-anchor": "middle" },
      short);
  };
}

/** @param {Annotations} annotations */
function drawAnnotations({ limit, peakTime, peakBytes, marks, ooms }, scale, y, top) {
  const labelAbove = labelRow(scale, top - 9);
  const moments = (items, className, text) => {
    const visible = items.filter((item) => scale.shows(item.time_s));
    // A line for each of many marks would hide the data; they become ticks along the top.
    const crowded = className === "mark" && visible.length > (scale.right - scale.left) / 30;
    let lastX = -Infinity;
    return visible.map((item) => {
      const x = scale.x(item.time_s);
      if (Math.abs(x - lastX) < 3) return null;
      lastX = x;
      return [svg("line", { class: className, x1: x, x2: x, y1: top - 4,
        y2: crowded ? top + 4 : y(0) }), labelAbove(x, text(item), className)];
    });
  };
  const drawn = [
    moments(ooms, "oom", () => "out of memory"),
    moments(marks, "mark", (mark) => mark.name || "mark"),
  ];
  const showsPeak = scale.shows(peakTime) && peakBytes && y(peakBytes) >= top;
  const peakIsEarly = showsPeak && scale.x(peakTime) < (scale.left + scale.right) / 2;
  if (limit && y(limit) >= top) {
    // The label keeps to the side that the peak's is not on.
    const [x, anchor] = peakIsEarly ? [scale.right - 6, "end"] : [scale.left + 6, "start"];
    drawn.push(
      svg("line", { class: "limit", x1: scale.left, x2: scale.right, y1: y(limit), y2: y(limit) }),
      svg("text", { class: "limit", x, y: y(limit) + 14, "text-anchor": anchor },
        `limit ${formatBytes(limit)}`));
  }
  if (showsPeak) {
    const x = scale.x(peakTime);
    drawn.push(svg("circle", { class: "peak", cx: x, cy: y(peakBytes), r: 4.5 }),
      svg("text", { class: "peak", x: x + (peakIsEarly ? 8 : -8), y: y(peakBytes) - 5,
        "text-anchor": peakIsEarly ? "start" : "end" }, `peak ${formatBytes(peakBytes)}`));
  }
  return drawn;
}

/**
 * @param {Panel[]} panels the first gets the annotations
 * @param {Annotations} annotations
 * @param {Span} span
 * @param {number} width
 * @returns {SVGElement}
 */
function drawPlot(panels, annotations, span, width) {
  const scale = timeScale(span, width);
  let bottom = PLOT_MARGIN.top - PLOT_MARGIN.between;
  const drawn = panels.map((panel, index) => {
    const top = bottom + PLOT_MARGIN.between;
    bottom = top + panel.height;
    const visible = panel.series.filter((series) => !series.hidden);
    const ticks = panel.ticks(highestOf(visible.map((series) => highestOf(series.slots.values))));
    const y = (value) => top + panel.height * (1 - value / ticks[ticks.length - 1].value);
    return svg("g", "plot-panel",
      panel.title && svg("text", { class: "title", x: scale.left, y: top - 9 }, panel.title),
      ticks.map(({ value, label }) => [
        svg("line", { class: value ? "grid" : "axis", x1: scale.left, x2: scale.right,
          y1: y(value), y2: y(value) }),
        svg("text", { x: scale.left - 8, y: y(value) + 4, "text-anchor": "end" }, label),
      ]),
      visible.map((series) => drawSeries(series, span, scale, y)).reverse(),
      index === 0 && drawAnnotations(annotations, scale, y, top));
  });
  return svg("svg", { width, height: bottom + PLOT_MARGIN.bottom }, drawn,
    drawTimeAxis(span, scale, bottom, annotations.byStep));
}
