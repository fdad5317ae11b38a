// The sections that cover every process: findings, the job, shared cards and problems.
/* global html, button, heading, meter, stackList, sortableTable, textColumn, numberColumn,
   formatBytes, formatCount, formatPercent, formatSeconds, counted, share, sumOf, joinKnown,
   describePlace, errorCount, describeEnding, UNKNOWN */
/* exported findingsSection, jobSection, cardsSection, problemsSection */
"use strict";

const FINDING_TITLES = new Map([
  ["leak", "Leak"], ["churn", "Churn"], ["free_stall", "Stalled frees"],
  ["pageable_copy", "Pageable copies"], ["unmapped", "Unmapped memory"],
  ["low_utilization", "Low utilization"], ["out_of_memory", "Out of memory"],
  ["fragmentation", "Fragmentation"],
]);

/**
 * Shows the first few items, and more on request.
 * @param {string} className @param {Array} items @param {function(*): Element} render
 * @returns {Content}
 */
function growingList(className, items, render) {
  const list = html("ul", className);
  const more = button("", () => grow(100), { class: "more" });
  function grow(count) {
    list.append(...items.slice(list.children.length, list.children.length + count).map(render));
    const left = items.length - list.children.length;
    more.hidden = left === 0;
    more.textContent = `Show more (${formatCount(left)} left)`;
  }
  grow(6);
  return html("div", "panel flush", list, more);
}

/**
 * @param {Report} report @param {Place} place @param {function(Entry): void} choose
 * @returns {Content} a button that shows the device, if the report has it
 */
function placeLink({ entries }, place, choose) {
  const entry = entries.find(({ pid, host, rank, device }) => pid === place.pid &&
    host === place.host && rank === place.rank &&
    (place.device == null || device === place.device));
  const text = describePlace(place);
  return entry && text ? button(text, () => choose(entry), { class: "link" }) : text;
}

/**
 * @param {Report} report @param {function(Entry): void} choose
 * @param {?Entry} [shown] @param {?Object} [error] its error at the top, which is not repeated
 * @returns {Content}
 */
function findingsSection(report, choose, shown, error) {
  const { entries } = report;
  const isRepeat = (finding) => error && error.why && (finding.message || "").endsWith(error.why) &&
    describePlace(finding) === describePlace(shown);
  const findings = report.findings.filter((finding) => !isRepeat(finding));
  if (!findings.length) {
    // After an error, "None" would read as if all were well.
    const hasFailed = entries.some(({ figures }) => figures && errorCount(figures) > 0);
    return entries.length > 0 && !hasFailed && heading("Findings", "None.");
  }
  const render = (finding) => html("li", "",
    html("div", "", html("span", "badge warning",
      FINDING_TITLES.get(finding.kind) || finding.kind || "Finding")),
    html("div", "",
      html("p", "", finding.message),
      finding.advice ? html("p", "muted", finding.advice) : null,
      entries.length > 1 && html("p", "small", placeLink(report, finding, choose)),
      finding.stack.length > 0 && html("details", "",
        html("summary", "small", "Stack"), stackList(finding.stack))));
  return [heading("Findings", formatCount(findings.length)),
    growingList("findings", findings, render)];
}

/**
 * @param {Report} report @param {function(Entry): void} choose
 * @returns {{content: Content, markChosen: function(Entry): void}}
 */
function jobSection({ entries, processes }, choose) {
  if (entries.length < 2) return { content: null, markChosen() {} };
  const figure = (key) => ({ figures }) => figures && figures[key];
  const peakTensors = ({ figures }) =>
    figures && (figures.tensor_peak ? figures.tensor_peak.tensor_bytes : figures.peak_tensor_bytes);
  const most = entries.map(figure("peak_owned_bytes")).reduce((a, b) => Math.max(a, b || 0), 0);
  const flagged = (text, isBad) => html("span", isBad ? "bad" : "", text);
  const table = sortableTable({
    id: "by-rank",
    columns: [
      textColumn("Rank", (entry) => entry.rank),
      textColumn("Host", (entry) => entry.host, { className: "minor" }),
      textColumn("PID", (entry) => entry.pid),
      textColumn("Program", (entry) => entry.process.program, { className: "minor" }),
      textColumn("Device", (entry) => entry.device),
      numberColumn("Peak owned", figure("peak_owned_bytes"), (bytes) =>
        [meter(share(bytes, most)), html("span", "amount", formatBytes(bytes))]),
      entries.some(peakTensors) ? numberColumn("Peak tensors", peakTensors, formatBytes)
        : numberColumn("Peak live", figure("peak_live_bytes"), formatBytes),
      numberColumn("Utilization", figure("utilization_percent"), formatPercent),
      numberColumn("Out of memory", ({ figures }) => figures && errorCount(figures),
        (count) => flagged(formatCount(count), count > 0)),
      numberColumn("Duration", (entry) => entry.process.duration_s, formatSeconds),
      textColumn("End", (entry) => entry.process.ended, { show: ({ process }) =>
        flagged(describeEnding(process).text || UNKNOWN, describeEnding(process).isBad) }),
    ],
    rows: entries,
    sortBy: 0,
    choose,
  });
  const title = heading("Job",
    `${counted(processes.length, "process", "processes")}. Choose a row to show its device.`);
  return { content: [title, html("div", "panel flush", table.element)],
    markChosen: table.markChosen };
}

/** @param {Report} report @param {function(Entry): void} choose @returns {Content} */
function cardsSection(report, choose) {
  const shared = report.cards.filter(({ users }) =>
    users.some(({ pid, host }) => pid !== users[0].pid || host !== users[0].host));
  const render = ({ name, uuid, host, total_bytes: total, users }) => {
    const sum = sumOf(users.map((user) => user.peak_owned_bytes));
    const segment = (bytes, className) =>
      bytes > 0 && html("span", { class: className, style: { flexGrow: bytes } });
    return html("li", "",
      html("div", "toolbar",
        html("span", "", html("strong", "", name || "Unknown card"), " ",
          html("span", "muted small", joinKnown([host, uuid]))),
        html("span", total && sum > total ? "bad" : "",
          `Peaks add up to ${formatBytes(sum)} of ${formatBytes(total)}`)),
      html("div", "stacked", users.map((user) => segment(user.peak_owned_bytes, "owned")),
        segment(total - sum, "free")),
      html("div", "group small", users.map((user) => html("span", "",
        placeLink(report, user, choose), `: ${formatBytes(user.peak_owned_bytes)}`))));
  };
  return shared.length > 0 && [
    heading("Shared cards", "Each process's peak of owned memory. The peaks may not coincide."),
    growingList("cards", shared, render),
  ];
}

/** @param {Report} report @returns {Content} */
function problemsSection({ problems }) {
  const render = ({ path, line, message }) => html("li", "",
    html("code", "muted", joinKnown([path, line], ":")), " ", message);
  return problems.length > 0 && [
    heading("Problems in the logs", "The figures above may be incomplete."),
    growingList("problems", problems, render),
  ];
}
