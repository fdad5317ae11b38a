// The timeline section: what is plotted, zooming, and the readout.
/* global html, fill, button, buttonChoice, heading, note, swatch, showTooltip, hideTooltip, Plot,
   slotsOf, peakBetween, fullestBetween, highestOf, sumOf, formatBytes, formatCount, formatPercent,
   formatRate, formatMoment, joinKnown, describeOom, utilizationScope, CATEGORIES */
/* exported timelineSection */
"use strict";

/**
 * @typedef {{name: string, series: Series[], peakTime: ?number, peakBytes: ?number,
 *            ceiling: ?Object, help: string, busy?: ?Span, byEvent?: boolean}} View What the first
 *   panel shows.
 */

const FEWEST_BUSY_SLOTS = 16;

/** @param {Series} series */
function isKnown(series) {
  return series.slots.values.some((value) => value != null);
}

/**
 * Loading and exiting can take longer than all the steps, and would squeeze them.
 * @param {Object} timeline of the tensors @param {Array<?number>} times that must lie in the span
 * @returns {?Span} from the model's first pass to the last time that the tensors grew
 */
function busySpan({ start_s: start, step_s: step, categories }, times) {
  const lists = Object.values(categories).filter(Boolean);
  const totals = lists[0].map((_, slot) => sumOf(lists.map((list) => list[slot])));
  const first = (categories.activation || []).findIndex((bytes) => bytes > 0);
  const last = highestOf(totals.map((total, slot) => total > totals[slot - 1] ? slot : 0));
  if (last - first < FEWEST_BUSY_SLOTS) return null;
  const ends = [start + first * step, start + (last + 1) * step, ...times]
    .filter((time) => time != null);
  const [from, to] = [Math.min(...ends), Math.max(...ends)];
  return { from: from - 0.04 * (to - from), to: to + 0.04 * (to - from) };
}

/** @param {?Object} timeline of the tensors @returns {Series[]} none if it has no tensors */
function tensorSeries(timeline) {
  if (!timeline || !timeline.categories) return [];
  const stack = [...CATEGORIES].map(([key, category]) => ({ ...category, stacked: true,
    slots: slotsOf(timeline, timeline.categories[key]), format: formatBytes }))
    .filter(({ slots }) => slots.values.some((bytes) => bytes > 0));
  const reserved = { name: "Reserved", color: "reserved", unfilled: true,
    slots: slotsOf(timeline, timeline.reserved), format: formatBytes };
  return stack.length ? [...stack, reserved].filter(isKnown) : [];
}

/** @param {Entry} entry @returns {View[]} the tensors first, if it has them */
function timelineViews({ process, figures }) {
  const { timeline, tensor_timeline: tensors, tensor_peak: peak } = figures;
  const limit = figures.limit_bytes && { name: "limit", bytes: figures.limit_bytes };
  const ceiling = limit || figures.total_bytes && { name: "device", bytes: figures.total_bytes };
  const level = (name, color, unfilled) =>
    ({ name, color, unfilled, slots: slotsOf(timeline, timeline[color]), format: formatBytes });
  const driver = {
    name: "Driver",
    series: [level("Live", "live"), level("Owned", "owned"), level("Mapped", "mapped", true)]
      .filter(isKnown),
    peakTime: timeline.by_step ? figures.peak_step : figures.live_peak_time_s,
    peakBytes: figures.peak_live_bytes,
    ceiling: limit || figures.ooms.length > 0 && ceiling,
    help: "Live: asked for and still held. Owned: physical memory that the process keeps, idle " +
      "or not. Mapped: addresses with memory behind them, aliases and imports included. " +
      "Each point is the highest value in its interval.",
  };
  const series = tensorSeries(tensors);
  if (!series.length) return [driver];
  const firstSteps = {
    name: "First steps",
    series: tensorSeries(figures.first_steps),
    ceiling,
    byEvent: true,
    help: "The first steps of training by event, such as an allocation or a free, and not " +
      "by time, so that their shape shows however fast they are.",
  };
  return [{
    name: "Tensors",
    series,
    peakTime: timeline.by_step ? figures.peak_step : peak && peak.time_s,
    peakBytes: peak && peak.tensor_bytes,
    ceiling,
    busy: busySpan(tensors,
      [peak && peak.time_s, ...figures.ooms.map((oom) => oom.isError ? oom.time_s : null)]),
    help: "Reserved: what PyTorch has from the driver, so the space under that line is its " +
      "unused cache. Each point is the moment in its interval at which the tensors were highest.",
  }, firstSteps, ...process.file ? [] : [driver]].filter((view) => view.series.length);
}

/** @param {Object} figures a device @param {View} view @returns {Panel[]} those with data */
function timelinePanels(figures, { series, ceiling, byEvent }) {
  const activity = byEvent ? {} : figures.activity;
  const rates = [{
    title: `${joinKnown(["Utilization", utilizationScope(figures)], " ")}, %`,
    height: 48,
    series: [{ name: "Utilization", color: "utilization", format: formatPercent,
      slots: slotsOf(activity, activity.utilization_percent) }],
    top: (highest) => 1.05 * Math.max(100, highest),
  }, {
    title: "Memory bandwidth, GB/s",
    height: 48,
    series: [{ name: "Bandwidth", color: "bandwidth", format: formatRate,
      slots: slotsOf(activity, activity.bandwidth_gb_s) }],
    top: (highest) => 1.05 * highest,
  }].filter((panel) => panel.series.some(isKnown));
  const memory = {
    height: 260,
    series,
    inBytes: true,
    // A ceiling far above the data would flatten it.
    top: (highest) =>
      1.06 * Math.max(highest, ceiling && ceiling.bytes < 2 * highest ? ceiling.bytes : 0),
  };
  // The first stays with any other, since the marks are drawn on it.
  return series.length || rates.length ? [memory, ...rates] : [];
}

class Timeline {
  /** @param {Panel[]} panels @param {Annotations} annotations */
  constructor(panels, annotations) {
    this.panels = panels;
    this.annotations = annotations;
    this.series = panels.flatMap((panel) => panel.series);
    const slots = this.series.map((series) => series.slots);
    const times = annotations.marks.concat(annotations.ooms).map((moment) => moment.time_s);
    const ends = slots.map(({ start, step, values }) => start + step * values.length);
    const starts = slots.map(({ start }) => start).concat(times.filter((time) => time != null));
    this.whole = {
      from: starts.reduce((a, b) => Math.min(a, b)),
      to: highestOf([...ends, ...times, annotations.peakTime]),
    };
    this.shortest = 4 * Math.min(...slots.map(({ step }) => step));
    this.span = this.whole;
    this.drag = null;
    this.cursorX = null;

    this.drawing = new Plot(panels, annotations);
    this.cursor = html("div", { class: "cursor", hidden: "" });
    this.range = html("output", { id: "time-range", class: "muted" });
    this.reset = button("Whole run", () => this.show(this.whole), { id: "zoom-reset" });
    this.plot = html("div", {
      id: "plot", tabindex: 0, role: "group", "aria-label": "Memory over time",
      "aria-describedby": "plot-help",
      onpointerdown: (event) => this.startDrag(event),
      onpointermove: (event) => this.movePointer(event),
      onpointerup: (event) => this.endDrag(event),
      onpointercancel: () => this.leave(),
      // A finger leaves as soon as it lifts, and its readout should stay.
      onpointerleave: (event) => event.pointerType === "touch" || this.leave(),
      onblur: () => this.leave(),
      ondblclick: () => this.show(this.whole),
      onwheel: (event) => this.turnWheel(event),
      onkeydown: (event) => this.pressKey(event),
    }, this.drawing.element, this.cursor);
  }

  get scale() {
    return this.drawing.scale(this.span);
  }

  toolbar() {
    const toggles = this.panels[0].series.map((series) =>
      button([swatch(series.color), series.name], (event) => {
        series.hidden = !series.hidden;
        event.currentTarget.setAttribute("aria-pressed", !series.hidden);
        this.draw();
      }, { class: "legend", "aria-pressed": true }));
    return html("div", "toolbar", html("div", "group legends", toggles),
      html("div", "group", this.range,
        button("−", () => this.zoom(2), { id: "zoom-out", "aria-label": "Zoom out" }),
        button("+", () => this.zoom(0.5), { id: "zoom-in", "aria-label": "Zoom in" }), this.reset));
  }

  draw() {
    this.drawing.build(this.span);
    this.describeSpan();
  }

  describeSpan() {
    const { from, to } = this.span;
    const label = (time) => formatMoment(time, (to - from) / 100, this.annotations.unit);
    fill(this.range, `${label(from)} to ${label(to)}`);
    this.reset.disabled = this.span === this.whole;
  }

  /** @param {Span} wanted is widened and moved as needed to lie within the run */
  setSpan(wanted) {
    const { whole } = this;
    const length = Math.max(this.shortest, wanted.to - wanted.from);
    const centered = (wanted.from + wanted.to - length) / 2;
    const from = Math.max(whole.from, Math.min(whole.to - length, centered));
    this.span = length > 0.9999 * (whole.to - whole.from) ? whole : { from, to: from + length };
  }

  /** @param {Span} wanted */
  show(wanted) {
    this.setSpan(wanted);
    this.drawing.show(this.span);
    this.describeSpan();
  }

  /** @param {number} factor below 1 zooms in @param {number} [fixed] the time that stays put */
  zoom(factor, fixed = (this.span.from + this.span.to) / 2) {
    const { from, to } = this.span;
    const allowed = Math.max(factor, this.shortest / (to - from));
    this.show({ from: fixed - (fixed - from) * allowed, to: fixed + (to - fixed) * allowed });
  }

  pan(seconds) {
    this.show({ from: this.span.from + seconds, to: this.span.to + seconds });
  }

  /** @param {MouseEvent} event @returns {number} its x, kept between the axes' ends */
  pointerX(event) {
    const { left, right } = this.scale;
    return Math.max(left, Math.min(right, event.clientX - this.plot.getBoundingClientRect().left));
  }

  startDrag(event) {
    if (event.button !== 0) return;
    this.drag = { x: this.pointerX(event), pans: event.shiftKey };
    this.plot.setPointerCapture(event.pointerId);
  }

  movePointer(event) {
    const x = this.pointerX(event);
    if (this.drag && this.drag.pans) {
      this.pan((this.drag.x - x) * this.scale.perPixel);
      this.drag.x = x;
    }
    this.readOut(x, event.clientY);
  }

  endDrag(event) {
    if (!this.drag) return;
    const x = this.pointerX(event);
    const ends = [Math.min(x, this.drag.x), Math.max(x, this.drag.x)];
    this.drag = null;
    if (ends[1] - ends[0] > 4) {
      const [from, to] = ends.map(this.scale.time);
      this.show({ from, to });
    }
    this.readOut(x, event.clientY);
  }

  leave() {
    this.drag = null;
    this.cursorX = null;
    this.cursor.hidden = true;
    hideTooltip();
  }

  turnWheel(event) {
    // Someone who is only scrolling past must not get caught.
    if (!event.ctrlKey && !event.metaKey && document.activeElement !== this.plot) return;
    if (this.span === this.whole && event.deltaY > 0 && !event.ctrlKey) return;
    event.preventDefault();
    const x = this.pointerX(event);
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      this.pan(event.deltaX * pixels * this.scale.perPixel);
    } else {
      this.zoom(2 ** (event.deltaY * pixels / 250), this.scale.time(x));
    }
    this.readOut(x, event.clientY);
  }

  pressKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { left, right, time } = this.scale;
    let x = this.cursorX == null ? (left + right) / 2 : this.cursorX;
    const move = (direction) => {
      if (event.shiftKey) x = Math.max(left, Math.min(right, x + 5 * direction));
      else this.pan(direction * (this.span.to - this.span.from) / 5);
    };
    const action = {
      "+": () => this.zoom(0.5, time(x)),
      "=": () => this.zoom(0.5, time(x)),
      "-": () => this.zoom(2, time(x)),
      "0": () => this.show(this.whole),
      Escape: () => this.show(this.whole),
      ArrowLeft: () => move(-1),
      ArrowRight: () => move(1),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
    this.readOut(x, this.plot.getBoundingClientRect().top + 40);
  }

  /** @param {number} x in the plot @param {number} clientY */
  readOut(x, clientY) {
    const { time, perPixel } = this.scale;
    const anchor = this.drag ? this.drag.x : x;
    this.cursorX = x;
    this.cursor.hidden = false;
    this.cursor.style.left = `${Math.min(x, anchor)}px`;
    this.cursor.style.width = `${Math.abs(x - anchor)}px`;

    const { marks, ooms } = this.annotations;
    const isNear = (moment) =>
      moment.time_s != null && Math.abs(moment.time_s - time(x)) <= 4 * perPixel;
    const lastMark = marks.filter((mark) => mark.time_s <= time(x + 3)).pop();
    const [from, to] = [time(x - 1), time(x + 1)];
    const row = ({ name, color, format }, value) =>
      html("div", "row", html("span", "", color && swatch(color), name), format(value));
    const stack = this.series.filter(({ stacked }) => stacked);
    const heights = stack.length ? fullestBetween(stack, from, to) : [];
    const rows = [
      stack.length > 0 && row({ name: "All tensors", format: formatBytes }, sumOf(heights)),
      stack.map((series, index) => !series.hidden && heights[index] > 0 &&
        row(series, heights[index])).reverse(),
      this.series.filter(({ hidden, stacked }) => !hidden && !stacked)
        .map((series) => row(series, peakBetween(series.slots, from, to))),
    ];
    showTooltip(this.plot.getBoundingClientRect().left + x, clientY,
      html("strong", "", formatMoment(time(x), perPixel, this.annotations.unit)), rows,
      lastMark && html("div", "muted", "Last mark: ", lastMark.name),
      ooms.filter(isNear).slice(0, 3)
        .map((oom) => html("div", oom.isError ? "event bad" : "event muted", describeOom(oom))));
  }
}

/**
 * @param {Entry} entry
 * @param {string} caption
 * @returns {{content: Content, draw: Function, destroy: Function}} `draw` needs the content on the
 *   page
 */
function timelineSection({ process, figures }, caption) {
  const title = heading("Timeline", caption);
  const views = timelineViews({ process, figures });
  if (!timelinePanels(figures, views[0]).length) {
    return { content: [title, note("No timeline was recorded.")], draw() {}, destroy() {} };
  }
  const key = (name) => html("kbd", "", name);
  const body = html("div", "");
  let timeline = null;
  let zoomed = null; // the span that the views by time share

  function prepare(view) {
    const moments = view.byEvent ? { unit: "event", marks: [], ooms: [] }
      : { unit: figures.timeline.by_step && "step", marks: process.marks, ooms: figures.ooms };
    timeline = new Timeline(timelinePanels(figures, view), { ...view, ...moments });
    if (view.byEvent) timeline.reset.textContent = "Reset";
    else if (zoomed) timeline.setSpan(zoomed);
    fill(body,
      html("div", "panel", timeline.toolbar(), timeline.plot,
        html("p", { id: "plot-help", class: "note" }, "Drag to zoom. ", html("span", "keys",
          "Shift-drag pans. After a click, the wheel or ", key("+"), " ", key("−"), " zoom, ",
          key("←"), " ", key("→"), " pan (with Shift, they move the readout) and ", key("0"),
          " resets."))),
      note(view.help, !view.byEvent && process.mark_count > process.marks.length &&
        ` ${formatCount(process.marks.length)} of ${formatCount(process.mark_count)} marks are ` +
        "shown."));
  }

  function change(view) {
    const { span, whole, drawing, annotations } = timeline;
    if (!annotations.byEvent) zoomed = span === whole ? null : span;
    drawing.destroy();
    prepare(view);
    timeline.draw();
  }

  prepare(views[0]);
  const { busy } = views[0];
  const lengthOf = ({ from, to }) => to - from;
  if (busy && lengthOf(busy) < 0.8 * lengthOf(timeline.whole)) timeline.setSpan(busy);
  if (views.length > 1) {
    title.append(buttonChoice({ id: "timeline-view", "aria-label": "Timeline of" }, views, views[0],
      change));
  }
  return {
    content: [title, body], draw: () => timeline.draw(), destroy: () => timeline.drawing.destroy(),
  };
}
