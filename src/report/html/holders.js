// The holders section: a choice of moment, its flame graph and its tables.
/* global html, fill, buttonChoice, heading, note, swatch, meter, stackList, sortableTable,
   textColumn, numberColumn, FlameGraph, holderMatches, formatBytes, formatCount, formatPercent,
   formatSeconds, counted, share, sumOf, joinKnown, describeOom, describeLine, describeCall,
   categoryOf, NO_STACK, THE_REST */
/* exported holdersSection */
"use strict";

/**
 * @typedef {{name: string, holders: Holder[], summary: string, oom?: Object}} Moment
 * @typedef {{name: string, ofTensors: boolean, moments: Moment[]}} Level
 */

const HOLDER_KINDS = new Map([["stream_ordered", "stream-ordered"]]);
const MOST_MOMENT_BUTTONS = 5;

/** @param {Holder[]} holders */
function bytesOf(holders) {
  return sumOf(holders.map((holder) => holder.bytes));
}

/** @param {Entry} entry @param {boolean} ofTensors @returns {Moment[]} */
function momentsOf({ process, figures }, ofTensors) {
  const at = (time) => time == null ? "" : ` (${formatSeconds(time)})`;
  const moment = (name, when, holders) => {
    const count = sumOf(holders.map((holder) => holder.count));
    const unit = ofTensors ? "tensor" : "allocation";
    const within = count == null ? "" : ` in ${counted(count, unit)}`;
    return { name, holders, summary: holders.length
      ? `${formatBytes(bytesOf(holders))} was held${within} ${when}.`
      : `No holders were recorded ${when}.` };
  };
  const stops = figures.trace_stop_s != null;
  const end = stops ? `when the trace stops${at(figures.trace_stop_s)}`
    : process.ended === "exit" || process.file ? "at the end" : "when the log ends";
  const endName = stops ? "End of trace" : "End";
  const timeOf = (known) => known && !figures.timeline.by_step ? known.time_s : null;
  const ooms = figures.ooms.filter((oom) => !ofTensors || oom.isError && oom.tensors.length)
    .map((oom) => {
      const then = moment(oom.name + at(oom.time_s), "then", ofTensors ? oom.tensors : oom.holders);
      return { ...then, oom, summary: `${describeOom(oom)} ${then.summary}` };
    });
  return ofTensors ? [
    moment("Peak", `at the peak${at(timeOf(figures.tensor_peak))}`, figures.tensors_at_peak),
    moment(endName, `when the record of tensors ends${at(timeOf(figures.tensor_end))}`,
      figures.tensors_at_end),
    ...ooms,
  ] : [
    moment("Peak", `at the peak${at(figures.live_peak_time_s)}`, figures.at_peak),
    moment(endName, end, figures.at_end),
    ...ooms,
  ];
}

/** @param {Entry} entry @returns {Level[]} the tensors first, if it has them */
function levelsOf(entry) {
  const { tensors_at_peak: tensors, at_peak: allocations, traced } = entry.figures;
  // Another tool's file has one level, whatever it is called.
  const hasDriver = traced !== false &&
    (!tensors.length || allocations.length > 0 && !entry.process.file);
  return [tensors.length > 0 && { name: "Tensors", ofTensors: true },
    hasDriver && { name: "Driver", ofTensors: false }].filter(Boolean)
    .map((level) => ({ ...level, moments: momentsOf(entry, level.ofTensors) }));
}

/** @param {Moment[]} moments @param {Moment} chosen @param {function(Moment): void} choose */
function momentChoice(moments, chosen, choose) {
  const attributes = { id: "moments", "aria-label": "Moment" };
  if (moments.length <= MOST_MOMENT_BUTTONS) {
    return buttonChoice(attributes, moments, chosen, choose);
  }
  const onchange = (event) => choose(moments[event.target.selectedIndex]);
  return html("select", { ...attributes, onchange }, moments.map((moment) =>
    html("option", { selected: moment === chosen ? "" : null }, moment.name)));
}

/** @param {?number} total @param {boolean} ofTensors @returns {Column[]} */
function amountColumns(total, ofTensors) {
  return [
    numberColumn("Held", (row) => row.bytes, formatBytes),
    numberColumn("Share", (row) => share(row.bytes, total),
      (percent) => [meter(percent), html("span", "percent", formatPercent(percent))]),
    numberColumn(ofTensors ? "Tensors" : "Allocations", (row) => row.count, formatCount,
      { className: "number minor" }),
  ];
}

/** @param {?string} category @returns {Content} */
function categoryLabel(category) {
  return category && [swatch(categoryOf(category).color), categoryOf(category).name];
}

/** Sums tensors by category, and the driver's holders by library. */
function groupTable(holders, total, ofTensors) {
  const groups = new Map();
  for (const { owner, category, kind, bytes, count } of holders) {
    const name = (ofTensors ? category && categoryOf(category).name : owner) ||
      (kind ? "Unknown library" : THE_REST);
    const row = groups.get(name) || {};
    groups.set(name,
      { name, category, bytes: sumOf([row.bytes, bytes]), count: sumOf([row.count, count]) });
  }
  const first = ofTensors
    ? textColumn("Category", (row) => row.name,
      { className: "wide", show: (row) => categoryLabel(row.category) || row.name })
    : textColumn("Library", (row) => row.name, { className: "code wide" });
  return sortableTable({
    id: ofTensors ? "by-category" : "by-library",
    columns: [first, ...amountColumns(total, ofTensors)],
    rows: [...groups.values()],
    sortBy: 1,
    limit: 10,
  }).element;
}

/**
 * Joins tensors that differ in their native frames alone, which would look like one row repeated.
 * @param {Holder[]} holders largest first
 * @returns {Holder[]} each with the stack of its largest
 */
function joinByPython(holders) {
  const joined = new Map();
  for (const holder of holders) {
    const python = holder.stack.filter(({ kind }) => kind === "python").map(({ text }) => text);
    const key = python.length ? JSON.stringify([holder.category, holder.node, python]) : holder;
    const sum = joined.get(key);
    joined.set(key, sum ? { ...sum, bytes: sumOf([sum.bytes, holder.bytes]),
      count: sumOf([sum.count, holder.count]) } : holder);
  }
  return [...joined.values()];
}

/** @param {Holder[]} holders @param {?number} total @param {boolean} ofTensors */
function stackTable(holders, total, ofTensors) {
  const rows = ofTensors ? joinByPython(holders) : holders;
  const uses = new Map();
  for (const line of rows.map(describeLine)) uses.set(line, (uses.get(line) || 0) + 1);
  const place = (holder) => {
    const { stack, kind, category, cache, owner } = holder;
    const describe = uses.get(describeLine(holder)) > 1 ? describeCall : describeLine;
    const line = describe(holder) || stack.length > 0 && stack[0].short;
    if (cache && !ofTensors) return joinKnown([owner, line], ", grown under ");
    return line || (kind || category ? NO_STACK : THE_REST);
  };
  const category = textColumn("Category", (row) => row.category,
    { show: (row) => categoryLabel(row.category) });
  const columns = [
    textColumn("Allocated under", place, { className: "code wide" }),
    ...holders.some((holder) => holder.category) ? [category] : [],
    ...ofTensors ? [] : [
      textColumn("Library", (row) => row.library, { className: "code minor" }),
      textColumn("Kind", (row) => HOLDER_KINDS.get(row.kind) || row.kind, { className: "minor" }),
    ],
  ];
  return sortableTable({
    id: "by-stack",
    columns: [...columns, ...amountColumns(total, ofTensors)],
    rows,
    sortBy: columns.length,
    limit: 12,
    expand: ({ stack }) => stack.length ? stackList(stack) : note(`${NO_STACK}.`),
  }).element;
}

/**
 * @param {Entry} entry @param {string} caption
 * @param {?Object} error whose moment is shown first
 * @returns {Content}
 */
function holdersSection(entry, caption, error) {
  const title = heading("Holders", caption);
  const levels = levelsOf(entry);
  if (!levels.length) {
    return [title, html("p", "panel", "No holders were recorded. Run with ",
      html("code", "", "--trace stacks"), " to see who holds the memory.")];
  }
  let level = null;
  let moment = null;
  let flame = null;
  const summary = html("p", { id: "moment-summary" });
  const graph = html("div", "");
  const tables = html("div", "");
  const matches = html("output", { id: "matches", class: "muted" });
  const search = html("input", { id: "search", type: "search", placeholder: "Search frames",
    "aria-label": "Search frames", oninput: applySearch });
  const choices = html("div", "");
  const fold = html("input", { id: "fold", type: "checkbox", checked: "", onchange: showMoment });
  const foldLabel = html("label", "", fold, "Fold framework frames");
  const invert = html("input", { id: "invert", type: "checkbox", onchange: showMoment });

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
      html("h3", "", level.ofTensors ? "By category" : "By library", which),
      html("div", "panel flush", groupTable(matching, total, level.ofTensors)),
      html("h3", "", "By stack", which),
      html("div", "panel flush", stackTable(matching, total, level.ofTensors)),
    ]);
  }

  function showMoment() {
    const { holders } = moment;
    const { ofTensors } = level;
    const has = (test) => holders.some(({ stack }) => stack.some(test));
    const key = (color, name) => html("span", "", swatch(color), name);
    const caches = new Set(holders.filter(({ cache }) => cache).map(({ owner }) => owner));
    foldLabel.hidden = !has(({ kind }) => kind === "python");
    flame = new FlameGraph(holders, { ofTensors, folded: fold.checked, inverted: invert.checked });
    fill(summary, moment.summary, !ofTensors && caches.size > 0 &&
      ` Under ${[...caches].join(" and ")}, a line is only the one that made the cache grow, ` +
      "and not the one that uses the memory.");
    fill(graph, holders.length > 0 && [flame.element, html("div", "toolbar note",
      html("span", "", `Callers are ${invert.checked ? "below" : "above"}. `,
        "Click a frame to zoom in, or one above it to zoom out."),
      html("span", "group",
        has(({ kind, role }) => kind === "python" && role === "user") && key("user", "Your code"),
        has(({ kind, role }) => kind === "python" && role !== "user") && key("python", "Python"),
        key("native", ofTensors ? "Native or autograd" : "Native")))]);
    applySearch();
  }

  function showLevel(chosen) {
    const oom = moment ? moment.oom : error;
    const name = moment && moment.name;
    level = chosen;
    moment = level.moments.find((each) => oom ? each.oom === oom : each.name === name) ||
      level.moments[0];
    fill(choices, momentChoice(level.moments, moment, (next) => {
      moment = next;
      showMoment();
    }));
    showMoment();
  }

  showLevel(levels[0]);
  if (levels.length > 1) {
    title.append(buttonChoice({ id: "holders-view", "aria-label": "Holders of" }, levels, level,
      showLevel));
  }
  return [title, html("div", "panel",
    html("div", "toolbar", choices, html("div", "group options", foldLabel,
      html("label", "", invert, "Invert"), matches, search)), summary, graph), tables];
}
