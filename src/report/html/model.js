// The data as the page uses it: no list is null, and stacks hold frames instead of indexes.
/* global joinKnown */
/* exported readReport, describePlace, sumOf, highestOf, NO_STACK, THE_REST */
"use strict";

/**
 * @typedef {{text: string, short: string, kind: "python"|"native"|"other", file?: string,
 *            line?: string, role?: ?("user"|"library"|"wrapper"|"native")}} Frame
 * @typedef {{bytes: ?number, count: ?number, library: ?string, kind: ?string, where: ?string,
 *            inner: ?string, node: ?string, category: ?string, cache: ?string, owner: ?string,
 *            stack: Frame[]}} Holder The stack is innermost first. `owner` names its cache, or else
 *   its library.
 * @typedef {{rank: ?number, pid: ?number, host: ?string, device: ?number}} Place
 * @typedef {Place & {process: Object, figures: ?Object}} Entry A process and one of its devices;
 *   `figures` is null for a process that used none.
 * @typedef {{processes: Object[], entries: Entry[], cards: Object[], findings: Object[],
 *            problems: Object[], gauges: Array<{name: string, help: string}>}} Report
 */

const NO_STACK = "No stack recorded";
const THE_REST = "All other holders";

/** @param {?Array} list */
function listOf(list) {
  return (list || []).filter((item) => item != null);
}

/** @param {Array<?number>} values @returns {?number} null if none is known */
function sumOf(values) {
  return values.reduce((sum, value) => value == null ? sum : sum + value, null);
}

/** @param {Array<?number>} values @returns {number} at least 0 */
function highestOf(values) {
  return values.reduce((highest, value) => value > highest ? value : highest, 0);
}

/** @param {*} packed a timeline or a part of one, with a run of one value as [value, count] */
function unpack(packed) {
  if (Array.isArray(packed)) {
    return packed.flatMap((item) => Array.isArray(item) ? Array(item[1]).fill(item[0]) : [item]);
  }
  if (!packed || typeof packed !== "object") return packed;
  return Object.fromEntries(Object.entries(packed).map(([key, part]) => [key, unpack(part)]));
}

/** @param {?string} text @returns {Frame} */
function readFrame(text) {
  if (text == null) return { text: "Unknown frame", short: "Unknown frame", kind: "other" };
  const baseName = (path) => path.slice(path.lastIndexOf("/") + 1);
  // A native frame with a line number ends with its library instead.
  const python = /^(.*?) \((.+:\d+)\)$/.exec(text);
  if (python) {
    return { text, short: `${python[1]} (${baseName(python[2])})`, kind: "python",
      file: python[2].replace(/:\d+$/, ""), line: baseName(python[2]) };
  }
  const native = /^(.*) \(([^()]*)\)$/.exec(text);
  if (!native) return { text, short: baseName(text), kind: "native" };
  const name = native[1].replace(/([\w>\]])\((?!\)\().*\)( const)?$/, "$1");
  return { text, short: `${name} (${native[2].split(", ").map(baseName).join(", ")})`,
    kind: "native" };
}

/** @param {Object} data as vrampool wrote it @returns {Report} */
function readReport(data) {
  const roles = data.frame_roles || [];
  const frames = (data.frames || [])
    .map((text, index) => ({ ...readFrame(text), role: roles[index] }));
  const unknownFrame = readFrame(null);
  const withFrames = (items) => listOf(items).map((item) => ({
    ...item, stack: (item.stack || []).map((index) => frames[index] || unknownFrame),
  }));
  const readHolders = (items) => withFrames(items).map((holder) =>
    ({ ...holder, owner: holder.cache ? `${holder.cache}'s cache` : holder.library }));
  const readOoms = (items) => {
    const ooms = withFrames(items).map((oom) => ({
      ...oom,
      isError: oom.outcome !== "recovered",
      holders: readHolders(oom.holders),
      tensors: withFrames(oom.tensors),
      parts: listOf(oom.parts).filter(({ name }) => name),
      segment_map: oom.segment_map &&
        { ...oom.segment_map, places: withFrames(oom.segment_map.places) },
    }));
    for (const [isError, name] of [[true, "Out of memory"], [false, "Retry"]]) {
      ooms.filter((oom) => oom.isError === isError).forEach((oom, index, all) => {
        oom.name = all.length > 1 ? `${name} ${index + 1}` : name;
      });
    }
    return ooms;
  };
  const readDevice = (device) => ({
    ...device,
    at_peak: readHolders(device.at_peak),
    at_end: readHolders(device.at_end),
    tensors_at_peak: withFrames(device.tensors_at_peak),
    tensors_at_end: withFrames(device.tensors_at_end),
    ooms: readOoms(device.ooms),
    timeline: unpack(device.timeline) || {},
    activity: unpack(device.activity) || {},
    tensor_timeline: unpack(device.tensor_timeline),
    first_steps: unpack(device.first_steps),
    transfers: device.transfers || {},
  });
  const processes = listOf(data.processes).map((process) => ({
    ...process,
    command: listOf(process.command),
    marks: listOf(process.marks).filter((mark) => mark.time_s != null)
      .sort((a, b) => a.time_s - b.time_s),
    devices: listOf(process.devices).map(readDevice),
  }));
  const entries = [];
  for (const process of processes) {
    const { rank, pid, host, devices } = process;
    for (const figures of devices.length ? devices : [null]) {
      entries.push({ rank, pid, host, device: figures && figures.device, process, figures });
    }
  }
  const rankOf = (entry) => entry.rank == null ? Number.MAX_SAFE_INTEGER : entry.rank;
  return {
    processes,
    entries: entries.sort((a, b) => rankOf(a) - rankOf(b)),
    cards: listOf(data.cards).map((card) => ({ ...card, users: listOf(card.users) })),
    findings: withFrames(data.findings),
    problems: listOf(data.problems),
    gauges: listOf(data.gauges),
  };
}

/** @param {Place} place */
function describePlace({ rank, pid, host, device }) {
  return joinKnown([
    rank != null && `rank ${rank}`,
    host,
    pid != null && `PID ${pid}`,
    device != null && `device ${device}`,
  ]);
}
