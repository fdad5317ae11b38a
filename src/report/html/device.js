// The sections that state one device's figures.
/* global html, heading, note, swatch, meter, sortableTable, textColumn, numberColumn, formatBytes,
   formatCount, formatPercent, formatRate, formatSeconds, counted, share, joinKnown, describePlace,
   errorPanel, errorChoice, explainedErrors, partsBar, tensorParts, UNKNOWN */
/* exported summarySection, reconciliationSection, transfersSection, detailsSection,
   utilizationScope, errorCount, describeEnding */
"use strict";

const ENDINGS = new Map([["exit", "exited"], ["killed", "killed"], ["running", "still running"]]);

const RECONCILIATION_PARTS = [
  ["live_bytes", "live", "Live: asked for and still held"],
  ["rounding_bytes", "rounding", "Rounding"],
  ["cached_bytes", "owned", "Idle in vrampool's pool"],
  ["driver_idle_bytes", "driver-idle", "Idle in the driver's pools and graphs"],
  ["context_bytes", "mapped", "Contexts"],
  ["code_bytes", "bandwidth", "Loaded code"],
  ["other_bytes", "other", "Other"],
];

/** These take the place of the first, where the tensors are known. */
const LIVE_PARTS = [
  ["tensor_bytes", "live", "Tensors"],
  ["framework_cached_bytes", "unused", "PyTorch's unused cache"],
  ["other_bytes", "outside", "Held by other libraries"],
];

const TRANSFER_KINDS = [
  ["h2d", "Host to device"], ["d2h", "Device to host"], ["d2d", "Within the device"],
  ["p2p", "Between devices"], ["memset", "Memset"],
];

/** @param {Object} figures a device @returns {?string} */
function utilizationScope({ utilization_source: source }) {
  if (source === "events") return "by this process";
  return source === "nvml" ? "of the whole device" : null;
}

/** @param {Object} figures a device @returns {?number} without those the framework got over */
function errorCount({ oom_count: refusals, oom_error_count: errors, ooms }) {
  if (errors != null) return errors;
  const listed = ooms.filter(({ isError }) => isError).length;
  return ooms.length && ooms.length >= refusals ? listed : refusals;
}

/** @param {Object} process @returns {{text: ?string, isBad: boolean}} */
function describeEnding({ ended, exit_status: status }) {
  if (ended === "exit" && status) return { text: `exited with status ${status}`, isBad: true };
  return { text: ENDINGS.get(ended), isBad: ended === "killed" };
}

/** @param {Object} figures a device */
function keyFigures(figures) {
  const tile = (name, value, detail, className = "") => html("div", className,
    html("dt", "", name), html("dd", "value", value), html("dd", "muted", detail));
  const known = (value, describe) => value == null ? null : describe(value);
  const room = figures.limit_bytes || figures.total_bytes;
  const errors = errorCount(figures);
  const retries = figures.ooms.filter(({ isError }) => !isError).length;
  const { time_s: firstError } = figures.ooms.find(({ isError }) => isError) || {};
  const { tensor_peak: peak, tensor_end: end } = figures;
  const at = (time) => known(time, () => `at ${formatSeconds(time)}`);
  const ofRoom = (bytes) => known(share(bytes, room), (percent) => [
    `${formatPercent(percent)} of the ${figures.limit_bytes ? "limit" : "device"}`,
    meter(percent)]);
  const owned = tile("Peak owned", formatBytes(figures.peak_owned_bytes),
    ofRoom(figures.peak_owned_bytes));
  return html("dl", "panel flush figures",
    peak ? [
      tile("Peak tensors", formatBytes(peak.tensor_bytes),
        joinKnown([known(peak.step, (step) => `step ${formatCount(step)}`), peak.phase], ", ") ||
        at(peak.time_s)),
      tile("Peak reserved", formatBytes(figures.peak_reserved_bytes), "by PyTorch"),
      owned,
      tile("Tensors at the end", formatBytes(end && end.tensor_bytes),
        known(end && end.reserved_bytes, (bytes) => `${formatBytes(bytes)} reserved`)),
    ] : [
      tile("Peak live", formatBytes(figures.peak_live_bytes), at(figures.live_peak_time_s)),
      owned,
      tile("Live at the end", formatBytes(figures.live_bytes),
        known(figures.owned_bytes, (bytes) => `${formatBytes(bytes)} owned`)),
      tile("Allocations", formatCount(figures.alloc_count),
        known(figures.hit_percent, (percent) => `${formatPercent(percent)} pool hits`)),
    ],
    tile("Utilization", formatPercent(figures.utilization_percent), utilizationScope(figures)),
    tile("Out of memory", ["Never", "Once"][errors] || (errors ? counted(errors, "time") : UNKNOWN),
      joinKnown([firstError != null && `${errors > 1 ? "first " : ""}${at(firstError)}`,
        retries && `${counted(retries, "retry", "retries")} succeeded`], "; "),
      errors ? "bad" : ""));
}

/**
 * @param {?Entry} entry
 * @param {?Object} [error] which takes the place of the peak
 * @param {function(Object): void} [chooseError]
 * @returns {Content}
 */
function summarySection(entry, error, chooseError) {
  if (!entry) return html("h1", "", "No processes were recorded.");
  const { process, figures } = entry;
  let headline = "This process used no device.";
  if (figures) {
    headline = figures.headline || (figures.peak_live_bytes == null ? "The peak is unknown."
      : `At the peak, ${formatBytes(figures.peak_live_bytes)} was live.`);
  }
  const ran = process.duration_s != null && formatSeconds(process.duration_s);
  const ending = describeEnding(process);
  const showsEnding = ending.text && (ending.isBad || error || process.ended !== "exit");
  const atPeak = figures && figures.tensor_peak && partsBar(tensorParts(figures.tensor_peak));
  return [
    html("p", "context", process.program ? html("strong", "", process.program) : null,
      html("span", "", joinKnown([describePlace(entry), figures && figures.name, ran])),
      showsEnding ? html("span", ending.isBad ? "badge bad" : "badge", ending.text) : null,
      errorChoice(explainedErrors(figures), error, chooseError)),
    html("h1", "", error ? error.what : headline),
    error ? errorPanel(error)
      : atPeak && html("div", { id: "at-peak", class: "panel" }, atPeak),
    figures && keyFigures(figures),
    figures && figures.notes && figures.notes.map((text) => note(text)),
  ];
}

/** @param {Entry} entry @returns {Content} */
function reconciliationSection({ figures: { reconciliation } }) {
  if (!reconciliation) {
    return [heading("Reconciliation"), html("p", "panel muted", "The driver's count is unknown.")];
  }
  const { time_s: time, scope, driver_bytes: total } = reconciliation;
  const read = (list, sizes) =>
    list.map(([key, color, name]) => ({ color, name, bytes: (sizes || {})[key] }));
  const parts = read(RECONCILIATION_PARTS, reconciliation.parts);
  if (reconciliation.live_parts) parts.splice(0, 1, ...read(LIVE_PARTS, reconciliation.live_parts));
  const row = (name, bytes) =>
    html("tr", "", html("td", "wide", name), html("td", "number", formatBytes(bytes)));
  const whose = scope === "device" ? "In use on the device, other processes included"
    : scope === "process" ? "In use by this process" : "In use";
  return [
    heading("Reconciliation", joinKnown(
      ["What the driver counted", time != null && `at ${formatSeconds(time)}`], " ")),
    html("div", "panel flush",
      html("div", "stacked", parts.filter(({ bytes }) => bytes > 0).map(({ color, name, bytes }) =>
        html("span", { class: color, title: `${name}: ${formatBytes(bytes)}`,
          style: { flexGrow: bytes } }))),
      html("table", "compact",
        html("tbody", "", parts.map((part) => row([swatch(part.color), part.name], part.bytes))),
        html("tfoot", "", row(whose, total)))),
    note("The total is the figure that nvidia-smi shows.",
      !reconciliation.live_parts && " A framework's own cache counts as live.",
      parts.some(({ bytes }) => bytes == null) && " A part that was not measured lies in Other."),
  ];
}

/** @param {Entry} entry @returns {Content} */
function transfersSection({ figures }) {
  const rows = TRANSFER_KINDS.map(([key, name]) => ({ ...figures.transfers[key], name }));
  return [heading("Transfers"), html("div", "panel flush", sortableTable({
    id: "by-direction",
    columns: [
      textColumn("Kind", (row) => row.name),
      numberColumn("Count", (row) => row.count, formatCount, { className: "number minor" }),
      numberColumn("Size", (row) => row.bytes, formatBytes),
      numberColumn("Rate", (row) => row.gb_s, formatRate),
    ],
    rows,
  }).element)];
}

/** @param {string[]} command @returns {string} as one would type it in a shell */
function quoteCommand(command) {
  return command.map((word) =>
    /^[\w@%+=:,./-]+$/.test(word) ? word : `'${word.replace(/'/g, "'\\''")}'`).join(" ");
}

/** @param {Object} figures a device @param {Object[]} gauges @returns {Content} */
function gaugeTable(figures, gauges) {
  const rows = gauges.map(({ name, help }) =>
    ({ name, help, end: figures[`${name}_bytes`], peak: figures[`peak_${name}_bytes`] }))
    .filter(({ end, peak }) => end != null || peak != null);
  return rows.length > 0 && html("div", "panel flush below", sortableTable({
    id: "by-gauge",
    columns: [
      textColumn("Gauge", (row) => `${row.name}_bytes`, { className: "code" }),
      textColumn("Meaning", (row) => row.help, { className: "wide minor" }),
      numberColumn("Peak", (row) => row.peak, formatBytes),
      numberColumn("At the end", (row) => row.end, formatBytes),
    ],
    rows,
  }).element);
}

/** @param {Entry} entry @param {string} caption @param {Object[]} gauges @returns {Content} */
function detailsSection({ process, figures }, caption, gauges) {
  const list = (rows) => html("dl", "facts", rows.map(([name, value]) =>
    [html("dt", "", name), html("dd", "", value || UNKNOWN)]));
  return [heading("Details", caption), html("div", "panel side-by-side",
    list([
      ["Command", process.command.length && html("code", "", quoteCommand(process.command))],
      ["Started", process.time],
      ["Duration", joinKnown([formatSeconds(process.duration_s), describeEnding(process).text])],
      ["Run", process.run_id],
    ]),
    figures && list([
      ["Device", figures.name],
      ["UUID", figures.uuid],
      ["Device memory", formatBytes(figures.total_bytes)],
      ["Limit", figures.limit_bytes && formatBytes(figures.limit_bytes)],
      ["Pool hits", formatCount(figures.pool_hits)],
      ["Mean bandwidth", formatRate(figures.avg_memory_bandwidth_gb_s)],
    ])), figures && !process.file && gaugeTable(figures, gauges)];
}
