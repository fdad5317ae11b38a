// The timeline section: what is plotted, zooming, and the readout.
/* global html, fill, button, heading, note, swatch, showTooltip, hideTooltip, drawPlot, slotsOf,
   peakBetween, timeScale, byteTicks, decimalTicks, highestOf, formatBytes, formatCount,
   formatPercent, formatRate, formatMoment, joinKnown, describeOom, utilizationScope */
/* exported timelineSection */
"use strict";

/** @param {Object} figures a device @returns {Panel[]} those with something to show */
function timelinePanels(figures) {
  const { timeline, activity, limit_bytes: limit } = figures;
  const memory = (name, color) =>
    ({ name, color, slots: slotsOf(timeline, color), format: formatBytes });
  const panels = [{
    height: 260,
    series: [memory("Live", "live"), memory("Owned", "owned"), memory("Mapped", "mapped")],
    // A limit far above the data would flatten it.
    ticks: (highest) => byteTicks(1.03 * Math.max(highest, limit < 3 * highest ? limit : 0)),
  }, {
    title: joinKnown(["Utilization", utilizationScope(figures)], " "),
    height: 56,
    series: [{ name: "Utilization", color: "utilization", format: formatPercent,
      slots: slotsOf(activity, "utilization_percent") }],
    ticks: (highest) => [0, 50, Math.max(100, Math.ceil(highest))]
      .map((value) => ({ value, label: `${value}%` })),
  }, {
    title: "Memory bandwidth, GB/s",
    height: 56,
    series: [{ name: "Bandwidth", color: "bandwidth", format: formatRate,
      slots: slotsOf(activity, "bandwidth_gb_s") }],
    ticks: decimalTicks,
  }];
  const isKnown = (series) => series.slots.values.some((value) => value != null);
  const known = panels.map((panel) => ({ ...panel, series: panel.series.filter(isKnown) }));
  // The first stays with any other, since the marks are drawn on it.
  const anyKnown = known.some((panel) => panel.series.length);
  return known.filter((panel, index) => index ? panel.series.length : anyKnown);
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

    this.drawing = html("div", "");
    this.cursor = html("div", { class: "cursor", hidden: "" });
    this.range = html("output", { id: "time-range", class: "muted" });
    this.reset = button("Reset", () => this.show(this.whole), { id: "zoom-reset" });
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
    }, this.drawing, this.cursor);
  }

  get scale() {
    return timeScale(this.span, this.plot.clientWidth);
  }

  toolbar() {
    const toggles = this.panels[0].series.map((series) =>
      button([swatch(series.color), series.name], (event) => {
        series.hidden = !series.hidden;
        event.currentTarget.setAttribute("aria-pressed", !series.hidden);
        this.draw();
      }, { class: "legend", "aria-pressed": true }));
    return html("div", "toolbar", html("div", "group", toggles), html("div", "group", this.range,
      button("−", () => this.zoom(2), { id: "zoom-out", "aria-label": "Zoom out" }),
      button("+", () => this.zoom(0.5), { id: "zoom-in", "aria-label": "Zoom in" }), this.reset));
  }

  draw() {
    const { from, to } = this.span;
    fill(this.drawing, drawPlot(this.panels, this.annotations, this.span, this.plot.clientWidth));
    const label = (time) => formatMoment(time, (to - from) / 100, this.annotations.byStep);
    fill(this.range, `${label(from)} to ${label(to)}`);
    this.reset.disabled = this.span === this.whole;
  }

  /** @param {Span} wanted is widened and moved as needed to lie within the run */
  show(wanted) {
    const { whole } = this;
    const length = Math.max(this.shortest, wanted.to - wanted.from);
    const centered = (wanted.from + wanted.to - length) / 2;
    const from = Math.max(whole.from, Math.min(whole.to - length, centered));
    this.span = length > 0.9999 * (whole.to - whole.from) ? whole : { from, to: from + length };
    this.draw();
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
    const rows = this.series.filter((series) => !series.hidden).map((series) =>
      html("div", "row", html("span", "", swatch(series.color), series.name),
        series.format(peakBetween(series.slots, time(x - 1), time(x + 1)))));
    showTooltip(this.plot.getBoundingClientRect().left + x, clientY,
      html("strong", "", formatMoment(time(x), perPixel, this.annotations.byStep)), rows,
      lastMark && html("div", "muted", "Last mark: ", lastMark.name),
      ooms.filter(isNear).slice(0, 3).map((oom) => html("div", "bad", describeOom(oom))));
  }
}

/**
 * @param {Entry} entry
 * @param {string} caption
 * @returns {{content: Content, draw: function(): void}} `draw` needs the content on the page
 */
function timelineSection({ process, figures }, caption) {
  const title = heading("Timeline", caption);
  const panels = timelinePanels(figures);
  if (!panels.length) return { content: [title, note("No timeline was recorded.")], draw() {} };
  const timeline = new Timeline(panels, {
    limit: figures.limit_bytes,
    byStep: figures.timeline.by_step,
    peakTime: figures.timeline.by_step ? figures.peak_step : figures.live_peak_time_s,
    peakBytes: figures.peak_live_bytes,
    marks: process.marks,
    ooms: figures.ooms,
  });
  const key = (name) => html("kbd", "", name);
  const content = [
    title,
    html("div", "panel", timeline.toolbar(), timeline.plot,
      html("p", { id: "plot-help", class: "note" }, "Drag to zoom. ", html("span", "keys",
        "Shift-drag pans. After a click, the wheel or ", key("+"), " ", key("−"), " zoom, ",
        key("←"), " ", key("→"), " pan (with Shift, they move the readout) and ", key("0"),
        " resets."))),
    note("Live: asked for and still held. Owned: physical memory that the process keeps, idle ",
      "or not. Mapped: addresses with memory behind them, aliases and imports included. ",
      "Each point is the highest value in its interval.",
      process.mark_count > process.marks.length && ` ${formatCount(process.marks.length)} of ` +
        `${formatCount(process.mark_count)} marks are shown.`),
  ];
  return { content, draw: () => timeline.draw() };
}
