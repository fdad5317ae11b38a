// What the top of the page says of an out-of-memory error.
/* global html, stackList, partsBar, tensorParts, formatBytes, formatSeconds, joinKnown, sumOf */
/* exported errorPanel, errorChoice, explainedErrors, describeOom */
"use strict";

const MOST_LIBRARY_PARTS = 4;
const LIBRARY_COLORS = ["for-parameter", "for-optimizer", "for-gradient", "for-activation"];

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

/** @param {Holder[]} holders the driver's @returns {Part[]} */
function libraryParts(holders) {
  const totals = new Map();
  for (const { owner, bytes } of holders) {
    if (owner) totals.set(owner, sumOf([totals.get(owner), bytes]));
  }
  return [...totals].sort((a, b) => b[1] - a[1]).slice(0, MOST_LIBRARY_PARTS)
    .map(([name, bytes], index) => ({ name, bytes, color: LIBRARY_COLORS[index] }));
}

/** @param {Object} oom @param {Object} figures its device @returns {Part[]} */
function partsAtError(oom, figures) {
  const parts = oom.categories ? tensorParts(oom) : libraryParts(oom.holders);
  const fillUpTo = (total, name, color) =>
    parts.push({ name, color, bytes: Math.max(0, total - sumOf(parts.map(({ bytes }) => bytes))) });
  // Without the reserved bytes, what lies beyond the tensors may be the unused cache.
  fillUpTo(oom.owned_bytes, oom.reserved_bytes != null ? "Outside PyTorch's cache"
    : parts.length ? "Other memory of this process" : "This process", "outside");
  if (oom.cause === "limit") fillUpTo(figures.limit_bytes, "Left under the limit", "free");
  else fillUpTo(figures.total_bytes, "Contexts, code, other processes or free", "free");
  return parts;
}

/** @param {Object} oom @param {Object} figures its device @returns {Content} */
function errorPanel(oom, figures) {
  const row = (name, ...content) => content.some(Boolean) &&
    [html("dt", "", name), html("dd", "", content)];
  return html("dl", { id: "error", class: "panel" },
    row("Memory", oom.cause !== "host" && partsBar(partsAtError(oom, figures)),
      oom.memory && html("p", "", oom.memory)),
    row("Why", oom.why),
    row("What to change", oom.advice && html("strong", "", oom.advice)),
    row("Asked by", oom.stack.length > 0 && html("details", "",
      html("summary", "code", oom.where || oom.stack[0].short), stackList(oom.stack))));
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
