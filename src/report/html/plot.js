// Panels of series on a shared time axis. dygraphs draws them, and we label moments on the first.
/* global Dygraph, html, fill, highestOf, formatBytes, formatCount, formatSeconds */
/* exported Plot, slotsOf, peakBetween, fullestBetween, formatMoment */
"use strict";

/**
 * @typedef {{start: number, step: number, values: Array<?number>}} Slots
 * @typedef {Object} Series
 * @property {string} name
 * @property {string} color a class of the style sheet that sets --color
 * @property {Slots} slots those of one panel have the same start and step
 * @property {Function} format
 * @property {boolean} [stacked] it lies on top of the stacked ones before it
 * @property {boolean} [unfilled]
 * @property {boolean} [hidden]
 * @typedef {{from: number, to: number}} Span In seconds.
 * @typedef {{title?: string, height: number, series: Series[], inBytes?: boolean,
 *            top: function(number): number}} Panel `top` ends the axis, given the highest value.
 * @typedef {{ceiling: ?{name: string, bytes: number}, peakTime: ?number, peakBytes: ?number,
 *            marks: Object[], ooms: Object[], unit: ?string}} Annotations `unit` is "step" or
 *   "event" where the axis counts those instead of seconds.
 */

const LABEL_CHARACTER_WIDTH = 6.8;
const TIME_AXIS_HEIGHT = 20;
const TIME_LABEL_WIDTH = 80;

// The other plugins write markup and inline styles, which the page's policy refuses.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

/** @param {{start_s: ?number, step_s: ?number}} source @param {?Array} values @returns {Slots} */
function slotsOf(source, values) {
  return {
    start: source.start_s || 0, step: source.step_s || 1, values: source.step_s > 0 && values || [],
  };
}

/** @param {Slots} slots @returns {number[]} the indexes of those that the times touch */
function indexesBetween({ start, step, values }, from, to) {
  const first = Math.max(0, Math.floor((from - start) / step));
  const end = Math.min(values.length, Math.floor((to - start) / step) + 1);
  return Array.from({ length: Math.max(0, end - first) }, (_, offset) => first + offset);
}

/** @param {Slots} slots @param {number} from @param {number} to @returns {?number} */
function peakBetween(slots, from, to) {
  const known = indexesBetween(slots, from, to).map((index) => slots.values[index])
    .filter((value) => value != null);
  return known.length ? highestOf(known) : null;
}

/** @param {Series[]} stack @returns {Array<?number>} its values where their sum is highest */
function fullestBetween(stack, from, to) {
  const valuesAt = (index) => stack.map(({ slots }) => slots.values[index]);
  const total = (index) => valuesAt(index).reduce((sum, value) => sum + (value || 0), 0);
  return valuesAt(indexesBetween(stack[0].slots, from, to).sort((a, b) => total(b) - total(a))[0]);
}

/** @param {number} moment @param {number} resolution @param {?string} unit */
function formatMoment(moment, resolution, unit) {
  return unit ? `${unit} ${formatCount(Math.floor(moment))}` : formatSeconds(moment, resolution);
}

/** @param {?string} unit @returns {Function} a ticker that counts in minutes or hours too */
function timeTicker(unit) {
  return (from, to, pixels, options, chart) => {
    const scale = unit ? 1 : [3600, 60].find((seconds) => to - from > 5 * seconds) || 1;
    const room = to < 120 && !unit ? pixels : pixels / 1.5; // for longer labels
    const times = Dygraph.numericTicks(from / scale, to / scale, room, options, chart)
      .map(({ v }) => v * scale).filter((time) => !unit || Number.isInteger(time));
    // dygraphs would push a label at the right edge away from its time.
    return times.filter((time) => pixels * (to - time) / (to - from) > TIME_LABEL_WIDTH / 2)
      .map((v) => ({ v, label: formatMoment(v, times[1] - times[0], unit) }));
  };
}

/** @param {Series[]} series @returns {Array<Array<?number>>} the time, then each one's height */
function rowsOf(series) {
  const { start, step } = series[0].slots;
  const count = highestOf(series.map(({ slots }) => slots.values.length));
  // The last row only ends the last slot.
  return Array.from({ length: count + 1 }, (_, row) => {
    let floor = 0;
    return [start + row * step, ...series.map(({ slots, stacked }) => {
      const value = slots.values[Math.min(row, count - 1)];
      if (stacked) return floor += value || 0;
      return value == null ? null : value;
    })];
  });
}

class Plot {
  /** @param {Panel[]} panels @param {Annotations} annotations */
  constructor(panels, annotations) {
    this.panels = panels;
    this.annotations = annotations;
    this.charts = [];
    this.element = html("div", "");
    this.overlay = html("div", "annotations");
  }

  /** Draws afresh, at the present width and in the present theme. @param {Span} span */
  build(span) {
    this.destroy();
    const holders = this.panels.map(() => html("div", ""));
    fill(this.element, this.panels.map((panel, index) => html("div", "plot-panel",
      html("div", "title", panel.title), html("div", "chart", holders[index],
        index === 0 && this.overlay))));
    this.charts = this.panels.map((panel, index) =>
      this.chartOf(panel, holders[index], span, index === this.panels.length - 1));
    this.annotate(span);
  }

  destroy() {
    for (const chart of this.charts.splice(0)) chart.destroy();
  }

  /** @param {Span} span */
  show(span) {
    for (const chart of this.charts) chart.updateOptions({ dateWindow: [span.from, span.to] });
    this.annotate(span);
  }

  /** @param {Span} span @returns {Object} the way between times and pixels */
  scale(span) {
    const { x: left, w: width } = this.charts[0].getArea();
    const perPixel = (span.to - span.from) / Math.max(1, width);
    return {
      left,
      right: left + width,
      perPixel,
      x: (time) => left + (time - span.from) / perPixel,
      time: (x) => span.from + Math.max(0, Math.min(width, x - left)) * perPixel,
    };
  }

  colorOf(className) {
    const probe = this.element.appendChild(
      html("span", { class: className, style: { color: "var(--color)" } }));
    const { color } = getComputedStyle(probe);
    probe.remove();
    return color;
  }

  /** dygraphs puts axis labels in as markup, so they must never hold the user's text. */
  chartOf(panel, holder, span, hasTimeAxis) {
    const shown = panel.series.filter(({ hidden }) => !hidden);
    const rows = shown.length ? rowsOf(shown) : [[span.from, null], [span.to, null]];
    const isStack = shown.some(({ stacked }) => stacked);
    const styles = {};
    for (const { name, color, stacked, unfilled } of shown) {
      styles[name] = { color: this.colorOf(color), fillGraph: !unfilled,
        strokeWidth: stacked ? 0 : 1.4 };
    }
    return new Dygraph(holder, rows, {
      labels: ["time", ...shown.length ? shown.map(({ name }) => name) : ["none"]],
      series: styles,
      width: this.element.clientWidth,
      height: panel.height + (hasTimeAxis ? TIME_AXIS_HEIGHT : 0),
      dateWindow: [span.from, span.to],
      valueRange: [0, panel.top(highestOf(rows.map((row) => highestOf(row.slice(1))))) || 1],
      stepPlot: true,
      drawGapEdgePoints: false,
      // Earlier series are painted over later ones, so opaque running sums make a stack.
      fillAlpha: isStack ? 1 : 0.14,
      interactionModel: {},
      rightGap: 10,
      axisLabelFontSize: 11,
      axisLineColor: this.colorOf("axis"),
      gridLineColor: this.colorOf("axis"),
      axes: {
        x: { drawAxis: hasTimeAxis, drawGrid: false, pixelsPerLabel: 70,
          axisLabelWidth: TIME_LABEL_WIDTH, ticker: timeTicker(this.annotations.unit) },
        y: { axisLabelWidth: 58, pixelsPerLabel: panel.inBytes ? 30 : 20,
          labelsKMG2: Boolean(panel.inBytes),
          axisLabelFormatter: (value) => panel.inBytes
            ? formatBytes(value).replace(/\.00|(\.\d)0/, "$1")
            : String(Number(value.toPrecision(6))) },
      },
    });
  }

  annotate(span) {
    const { ceiling, peakTime, peakBytes, marks, ooms } = this.annotations;
    const scale = this.scale(span);
    const [chart] = this.charts;
    const shows = (time) => time != null && time >= span.from && time <= span.to;
    const fits = (bytes) => bytes > 0 && bytes <= chart.yAxisRange()[1];
    const at = (className, x, y, text) =>
      html("span", { class: className, style: { left: `${x}px`, top: `${y}px` } }, text);

    const taken = [];
    const labelAbove = (x, text, className) => {
      const short = text.length > 28 ? `${text.slice(0, 27)}…` : text;
      const width = short.length * LABEL_CHARACTER_WIDTH;
      const left = Math.max(scale.left, Math.min(scale.right - width, x - width / 2));
      if (taken.some(([from, to]) => left < to + 10 && left + width > from - 10)) return null;
      taken.push([left, left + width]);
      return at(`label above ${className}`, left + width / 2, 0, short);
    };
    const moments = (items, className, text) => {
      const visible = items.filter((item) => shows(item.time_s));
      // A line for each of many marks would hide the data; they become ticks along the top.
      const crowded = className !== "oom" && visible.length > (scale.right - scale.left) / 30;
      let lastX = -Infinity;
      return visible.map((item) => {
        const x = scale.x(item.time_s);
        if (Math.abs(x - lastX) < 3) return null;
        lastX = x;
        const line = at(`moment ${className}`, x, 0);
        line.style.height = `${crowded ? 8 : chart.getArea().h}px`;
        return [line, labelAbove(x, text(item), className)];
      });
    };

    const drawn = [
      moments(ooms.filter(({ isError }) => isError), "oom", () => "out of memory"),
      moments(marks, "mark", (mark) => mark.name || "mark"),
      moments(ooms.filter(({ isError }) => !isError), "retry", () => "retry"),
    ];
    const showsPeak = shows(peakTime) && fits(peakBytes);
    const peakIsEarly = showsPeak && scale.x(peakTime) < (scale.left + scale.right) / 2;
    if (ceiling && fits(ceiling.bytes)) {
      const y = chart.toDomYCoord(ceiling.bytes);
      // The label keeps to the side that the peak's is not on.
      drawn.push(at("ceiling", scale.left, y),
        at(`label limit ${peakIsEarly ? "before" : "after"}`,
          peakIsEarly ? scale.right : scale.left, y + 11,
          `${ceiling.name} ${formatBytes(ceiling.bytes)}`));
    }
    if (showsPeak) {
      const [x, y] = [scale.x(peakTime), chart.toDomYCoord(peakBytes)];
      drawn.push(at("dot", x, y), at(`label peak ${peakIsEarly ? "after" : "before"}`, x, y,
        `peak ${formatBytes(peakBytes)}`));
    }
    fill(this.overlay, drawn);
  }
}
