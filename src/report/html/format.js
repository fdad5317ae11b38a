// Figures as text. Each function gives UNKNOWN for null.
/* exported UNKNOWN, formatBytes, formatCount, formatPercent, formatRate, formatSeconds, counted,
   share, joinKnown */
"use strict";

const UNKNOWN = "–";

/** @param {?number} bytes */
function formatBytes(bytes) {
  if (bytes == null) return UNKNOWN;
  const units = ["B", "KiB", "MiB", "GiB"];
  let size = Math.abs(bytes);
  let unit = 0;
  for (; unit < units.length - 1 && size >= 1023.995; unit++) size /= 1024;
  return `${bytes < 0 ? "−" : ""}${size.toFixed(unit ? 2 : 0)} ${units[unit]}`;
}

/** @param {?number} count */
function formatCount(count) {
  return count == null ? UNKNOWN : String(count).replace(/\B(?=(\d{3})+$)/g, ",");
}

/** @param {?number} percent */
function formatPercent(percent) {
  if (percent == null) return UNKNOWN;
  return percent > 0 && percent < 0.05 ? "<0.1%" : `${percent.toFixed(1)}%`;
}

/** @param {?number} gigabytesPerSecond */
function formatRate(gigabytesPerSecond) {
  return gigabytesPerSecond == null ? UNKNOWN : `${gigabytesPerSecond.toFixed(2)} GB/s`;
}

/**
 * @param {?number} seconds
 * @param {number} [resolution] the smallest difference that must show, in seconds
 */
function formatSeconds(seconds, resolution) {
  if (seconds == null) return UNKNOWN;
  if (seconds === 0) return "0 s";
  const step = resolution || Math.min(1, Math.abs(seconds) / 100);
  const digits = (value, unit) => {
    const decimals = Math.ceil(-Math.log10(step / unit) - 1e-9);
    return (value / unit).toFixed(Math.min(6, Math.max(0, decimals)));
  };
  if (seconds < 1 && step < 0.1) return `${digits(seconds, 0.001)} ms`;
  if (seconds < 120 || step < 1) return `${digits(seconds, 1)} s`;
  const whole = Math.round(seconds);
  const parts = [[whole / 3600, "h"], [whole % 3600 / 60, "min"], [whole % 60, "s"]];
  return parts.filter(([amount]) => amount >= 1)
    .map(([amount, unit]) => `${Math.floor(amount)} ${unit}`).join(" ");
}

/**
 * @param {?number} count
 * @param {string} singular
 * @param {string} [plural]
 */
function counted(count, singular, plural = `${singular}s`) {
  return `${formatCount(count)} ${count === 1 ? singular : plural}`;
}

/**
 * @param {?number} part
 * @param {?number} whole
 * @returns {?number} a percentage
 */
function share(part, whole) {
  return part == null || !whole ? null : 100 * part / whole;
}

/** @param {Array<?(string|false)>} parts */
function joinKnown(parts, separator = " · ") {
  return parts.filter(Boolean).join(separator);
}
