// Puts the page together, and redraws it when another device is chosen.
/* global html, fill, hideTooltip, readReport, describePlace, joinKnown, errorCount,
   explainedErrors, summarySection, findingsSection, jobSection, cardsSection, timelineSection,
   segmentsSection, holdersSection, reconciliationSection, transfersSection, detailsSection,
   problemsSection */
"use strict";

const byId = (id) => document.getElementById(id);

/** @param {string} id @param {Content} content without any, the section is hidden */
function showSection(id, content) {
  fill(byId(id), content).hidden = !content;
}

function listSections() {
  const sections = [...document.querySelectorAll("section[data-title]:not([hidden])")];
  fill(byId("contents"), sections.map(({ id, dataset }) =>
    html("a", { href: `#${id}` }, dataset.title)));
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const apply = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    byId("theme").textContent = dark ? "Light" : "Dark";
    byId("theme").setAttribute("aria-label", `Switch to the ${dark ? "light" : "dark"} theme`);
  };
  apply(system.matches);
  system.addEventListener("change", () => apply(system.matches));
  byId("theme").addEventListener("click", () =>
    apply(document.documentElement.dataset.theme !== "dark"));
}

/** @param {Entry[]} entries @returns {Entry} the fullest, of those that ran out of memory if any */
function mostTelling(entries) {
  const withDevice = entries.filter(({ figures }) => figures);
  const failed = withDevice.filter(({ figures }) => errorCount(figures) > 0);
  const peak = ({ figures }) => figures.peak_owned_bytes || 0;
  return (failed.length ? failed : withDevice).sort((a, b) => peak(b) - peak(a))[0] || entries[0];
}

/** @param {Report} report */
function showReport(report) {
  const { entries } = report;
  const choice = byId("device-choice");
  const job = jobSection(report, choose);
  let timeline = null;

  const captionOf = (entry) => entries.length > 1 ? describePlace(entry) : "";

  /** Shows the sections that depend on the error. @param {Entry} entry @param {?Object} error */
  function showError(entry, error) {
    showSection("summary", summarySection(entry, error, (other) => {
      showError(entry, other);
      listSections();
      byId("error-choice").focus();
    }));
    showSection("findings", findingsSection(report, choose, entry, error));
    showSection("segments", segmentsSection(error, captionOf(entry)));
    showSection("holders", entry.figures && holdersSection(entry, captionOf(entry), error));
  }

  /** @param {Entry} entry */
  function choose(entry) {
    const { figures, process } = entry;
    const caption = captionOf(entry);
    const isLogged = figures && !process.file;
    if (timeline) timeline.destroy();
    timeline = figures && timelineSection(entry, caption);
    // If an error ended the run, it was the last.
    showError(entry, explainedErrors(figures).pop());
    showSection("timeline", timeline && timeline.content);
    showSection("reconciliation", isLogged && reconciliationSection(entry));
    showSection("transfers", isLogged && transfersSection(entry));
    showSection("details", detailsSection(entry, caption, report.gauges));
    if (timeline) timeline.draw();
    job.markChosen(entry);
    choice.selectedIndex = entries.indexOf(entry);
    document.title = joinKnown([process.program, "vrampool report"]);
    listSections();
  }

  byId("simulated").hidden = !entries.some(({ figures }) => figures && figures.simulated);
  fill(choice, entries.map((entry) => html("option", "", describePlace(entry) || "unknown")));
  choice.hidden = entries.length < 2;
  choice.addEventListener("change", () => choose(entries[choice.selectedIndex]));
  showSection("job", job.content);
  showSection("cards", cardsSection(report, choose));
  showSection("problems", problemsSection(report));
  if (entries.length) {
    choose(mostTelling(entries));
  } else {
    showSection("summary", summarySection(null));
    showSection("findings", findingsSection(report, choose));
  }
  listSections();
  const redraw = () => timeline && timeline.draw();
  new ResizeObserver(redraw).observe(document.querySelector("header"));
  // A canvas does not follow the style sheet.
  new MutationObserver(redraw).observe(document.documentElement,
    { attributeFilter: ["data-theme"] });
  window.addEventListener("scroll", hideTooltip);
}

function start() {
  setUpTheme();
  try {
    showReport(readReport(JSON.parse(byId("data").textContent)));
  } catch (error) {
    showSection("summary", html("p", "notice", `This report cannot be shown: ${error.message}`));
    throw error;
  }
}

start();
