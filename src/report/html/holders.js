// The holders section: a choice of moment, its flame graph and its tables.
/* global html, fill, button, heading, note, swatch, meter, stackList, sortableTable, textColumn,
   numberColumn, FlameGraph, holderMatches, formatBytes, formatCount, formatPercent, formatSeconds,
   counted, share, sumOf, joinKnown, describeOom, NO_STACK, THE_REST */
/* exported holdersSection */
"use strict";

/** @typedef {{name: string, holders: Holder[], summary: string}} Moment */

const HOLDER_KINDS = new Map([["stream_ordered", "stream-ordered"]]);
const MOST_MOMENT_BUTTONS = 5;

/** @param {Holder[]} holders */
function bytesOf(holders) {
  return sumOf(holders.map((holder) => holder.bytes));
}

/** @param {Entry} entry @returns {Moment[]} */
function momentsOf({ process, figures }) {
  const at = (time) => time == null ? "" : ` (${formatSeconds(time)})`;
  const held = (when, holders) => {
    if (!holders.length) return `No holders were recorded ${when}.`;
    const count = sumOf(holders.map((holder) => holder.count));
    const allocations = count == null ? "" : ` in ${counted(count, "allocation")}`;
    return `${formatBytes(bytesOf(holders))} was held${allocations} ${when}.`;
  };
  const stops = figures.trace_stop_s != null;
  const end = stops ? `when the trace stops${at(figures.trace_stop_s)}`
    : process.ended === "exit" || process.file ? "at the end" : "when the log ends";
  return [
    { name: "Peak", holders: figures.at_peak,
      summary: held(`at the peak${at(figures.live_peak_time_s)}`, figures.at_peak) },
    { name: stops ? "End of trace" : "End", holders: figures.at_end,
      summary: held(end, figures.at_end) },
    ...figures.ooms.map((oom, index) => ({
      name: `Out of memory${figures.ooms.length > 1 ? ` ${index + 1}` : ""}${at(oom.time_s)}`,
      holders: oom.holders,
      summary: `${describeOom(oom)} ${held("then", oom.holders)}`,
    })),
  ];
}

/** @param {Moment[]} moments @param {function(Moment): void} choose */
function momentChoice(moments, choose) {
  const attributes = { id: "moments", "aria-label": "Moment" };
  if (moments.length > MOST_MOMENT_BUTTONS) {
    const onchange = (event) => choose(moments[event.target.selectedIndex]);
    return html("select", { ...attributes, onchange },
      moments.map((moment) => html("option", "", moment.name)));
  }
  const buttons = moments.map((moment, index) => button(moment.name, (event) => {
    buttons.forEach((each) => each.setAttribute("aria-pressed", each === event.currentTarget));
    choose(moment);
  }, { "aria-pressed": index === 0 }));
  return html("div", { ...attributes, class: "segments", role: "group" }, buttons);
}

/** @param {?number} total @returns {Column[]} */
function amountColumns(total) {
  return [
    numberColumn("Held", (row) => row.bytes, formatBytes),
    numberColumn("Share", (row) => share(row.bytes, total),
      (percent) => [meter(percent), html("span", "percent", formatPercent(percent))]),
    numberColumn("Allocations", (row) => row.count, formatCount, { className: "number minor" }),
  ];
}

/** @param {Holder[]} holders @param {?number} total */
function libraryTable(holders, total) {
  const libraries = new Map();
  for (const { library, kind, bytes, count } of holders) {
    const name = library || (kind ? "Unknown library" : THE_REST);
    const row = libraries.get(name) || {};
    libraries.set(name,
      { name, bytes: sumOf([row.bytes, bytes]), count: sumOf([row.count, count]) });
  }
  return sortableTable({
    id: "by-library",
    columns: [textColumn("Library", (row) => row.name, { className: "code wide" }),
      ...amountColumns(total)],
    rows: [...libraries.values()],
    sortBy: 1,
    limit: 10,
  }).element;
}

/** @param {Holder[]} holders @param {?number} total */
function stackTable(holders, total) {
  const place = ({ where, stack, kind }) =>
    where || (stack.length ? stack[0].short : kind ? NO_STACK : THE_REST);
  return sortableTable({
    id: "by-stack",
    columns: [
      textColumn("Allocated under", place, { className: "code wide" }),
      textColumn("Library", (row) => row.library, { className: "code minor" }),
      textColumn("Kind", (row) => HOLDER_KINDS.get(row.kind) || row.kind, { className: "minor" }),
      ...amountColumns(total),
    ],
    rows: holders,
    sortBy: 3,
    limit: 12,
    expand: ({ stack }) => stack.length ? stackList(stack) : note(`${NO_STACK}.`),
  }).element;
}

/** @param {Entry} entry @param {string} caption @returns {Content} */
function holdersSection(entry, caption) {
  const title = heading("Holders", caption);
  if (entry.figures.traced === false) {
    return [title, html("p", "panel", "No holders were recorded. Run with ",
      html("code", "", "--trace stacks"), " to see who holds the memory.")];
  }
  const moments = momentsOf(entry);
  let moment = moments[0];
  let flame = null;
  const summary = html("p", { id: "moment-summary" });
  const graph = html("div", "");
  const tables = html("div", "");
  const matches = html("output", { id: "matches", class: "muted" });
  const search = html("input", { id: "search", type: "search", placeholder: "Search frames",
    "aria-label": "Search frames", oninput: applySearch });
  const fold = html("input", { id: "fold-native", type: "checkbox", onchange: showMoment });
  const foldLabel = html("label", "", fold, "Fold native frames");

  function applySearch() {
    const query = search.value.trim().toLowerCase();
    const { holders } = moment;
    const matching = query ? holders.filter((holder) => holderMatches(holder, query)) : holders;
    const [found, total] = [bytesOf(matching) || 0, bytesOf(holders)];
    flame.highlight(query, matching);
    fill(matches, query && (matching.length ? joinKnown(
      [`${formatBytes(found)} matches`, formatPercent(share(found, total))]) : "No match"));
    const which = query ? ", matches only" : "";
    fill(tables, matching.length > 0 && [
      html("h3", "", "By library", which),
      html("div", "panel flush", libraryTable(matching, total)),
      html("h3", "", "By stack", which),
      html("div", "panel flush", stackTable(matching, total)),
    ]);
  }

  function showMoment() {
    const hasPython = moment.holders.some(({ stack }) =>
      stack.some((frame) => frame.kind === "python"));
    foldLabel.hidden = !hasPython;
    flame = new FlameGraph(moment.holders, hasPython && fold.checked);
    fill(summary, moment.summary);
    fill(graph, moment.holders.length > 0 && [flame.element, html("div", "toolbar note",
      html("span", "", "Callers are above. Click a frame to zoom in, or one above it to zoom out."),
      html("span", "group", hasPython && html("span", "", swatch("python"), "Python"),
        html("span", "", swatch("native"), "Native"), foldLabel))]);
    applySearch();
  }

  showMoment();
  const choice = momentChoice(moments, (chosen) => {
    moment = chosen;
    showMoment();
  });
  return [title, html("div", "panel",
    html("div", "toolbar", choice, html("div", "group", matches, search)), summary, graph), tables];
}
