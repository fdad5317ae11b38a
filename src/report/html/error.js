// What the top of the page says of an out-of-memory error.
/* global html, stackList, partsBar, categoryOf, describeLine, formatBytes, formatSeconds,
   joinKnown */
/* exported errorPanel, errorChoice, explainedErrors, describeOom */
"use strict";

const PART_COLORS = new Map([["free", "free"], ["unused cache", "unused"]]);
const SPARE_COLORS = ["outside", "owned", "live", "mapped", "bandwidth", "driver-idle", "rounding"];

/** @param {?Object} figures a device @returns {Object[]} */
function explainedErrors(figures) {
  return figures ? figures.ooms.filter(({ isError, what }) => isError && what) : [];
}

/** @param {Object} oom @returns {string} a sentence or two */
function describeOom(oom) {
  const { requested_bytes: requested, cause, live_bytes: live, owned_bytes: owned } = oom;
  if (oom.isError && oom.what) return oom.what;
  const request = requested == null ? "A request" : `A request for ${formatBytes(requested)}`;
  const outcome = cause === "limit" ? "would have passed the limit"
    : cause === "host" ? "did not fit in the host's memory"
      : cause === "device" ? "did not fit on the device" : "failed";
  const state = joinKnown([live != null && `${formatBytes(live)} live`,
    owned != null && `${formatBytes(owned)} owned`], " and ");
  const sequel = oom.isError ? "" : " The framework got over it.";
  return `${request} ${outcome}${state && `, with ${state}`}.${sequel}`;
}

/** @param {Object} oom @returns {Part[]} */
function partsAtError({ parts }) {
  let spares = 0;
  return parts.map(({ name, bytes, category }) => category ? { ...categoryOf(category), bytes } : {
    // The sentence has "main.c:12 with 3.0"; a place or a framework keeps its own case.
    name: name.replace(/ with$/, "").replace(/^[a-z ]+$/, (words) =>
      words[0].toUpperCase() + words.slice(1)),
    bytes,
    color: PART_COLORS.get(name) || SPARE_COLORS[spares++ % SPARE_COLORS.length],
  });
}

/** @param {Object} oom @returns {Content} */
function errorPanel(oom) {
  const row = (name, ...content) => content.some(Boolean) &&
    [html("dt", "", name), html("dd", "", content)];
  return html("dl", { id: "error", class: "panel" },
    row("Memory", oom.memory && html("p", "", oom.memory), partsBar(partsAtError(oom))),
    row("Why", oom.why),
    row("What to change", oom.advice && html("strong", "", oom.advice)),
    row("Asked by", oom.stack.length > 0 && html("details", "",
      html("summary", "code", describeLine(oom) || oom.stack[0].short), stackList(oom.stack))));
}

/**
 * @param {Object[]} errors @param {Object} chosen @param {function(Object): void} choose
 * @returns {Content}
 */
function errorChoice(errors, chosen, choose) {
  const onchange = (event) => choose(errors[event.target.selectedIndex]);
  return errors.length > 1 && html("select",
    { id: "error-choice", "aria-label": "Error shown", onchange },
    errors.map((oom) => html("option", { selected: oom === chosen ? "" : null },
      oom.name, oom.time_s != null && ` (${formatSeconds(oom.time_s)})`)));
}
