// Tables that sort, show more on request, and expand or select a row.
/* global html, fill, button, formatCount, UNKNOWN */
/* exported sortableTable, textColumn, numberColumn */
"use strict";

/**
 * @typedef {Object} Column
 * @property {string} title
 * @property {function(*): ?(string|number)} value what the column sorts by
 * @property {function(*): Content} show
 * @property {string} className
 * @property {boolean} largestFirst the direction of the first sort
 */

/** @param {string} title @param {Function} value @param {Object} [more] @returns {Column} */
function textColumn(title, value, more) {
  const show = (row) => value(row) == null ? UNKNOWN : value(row);
  return { title, value, show, className: "", largestFirst: false, ...more };
}

/**
 * @param {string} title
 * @param {Function} value
 * @param {function(?number): Content} format
 * @param {Object} [more]
 * @returns {Column}
 */
function numberColumn(title, value, format, more) {
  const show = (row) => format(value(row));
  return { title, value, show, className: "number", largestFirst: true, ...more };
}

const naturalOrder = new Intl.Collator("en", { numeric: true });

/** Unknown values come last in both directions. */
function sortedRows(rows, column, descending) {
  return rows.slice().sort((first, second) => {
    const [a, b] = [column.value(first), column.value(second)];
    if (a == null || b == null) return (a == null) - (b == null);
    const order = typeof a === "number" ? a - b : naturalOrder.compare(a, b);
    return descending ? -order : order;
  });
}

/**
 * @param {Object} options
 * @param {string} [options.id]
 * @param {Column[]} options.columns
 * @param {Array} options.rows
 * @param {number} [options.sortBy] the index of the column to sort by at first
 * @param {number} [options.limit] how many rows show at first
 * @param {function(*): Content} [options.expand] what a row shows beneath it when clicked
 * @param {function(*): void} [options.choose] called when a row is clicked
 * @returns {{element: Element, markChosen: function(*): void}}
 */
function sortableTable({ id, columns, rows, sortBy, limit = Infinity, expand, choose }) {
  let sortColumn = columns[sortBy];
  let descending = Boolean(sortColumn && sortColumn.largestFirst);
  let shown = limit;
  const rowElements = new Map();
  const expansions = new Map();
  const body = html("tbody", "");
  const more = button("", () => {
    shown += Math.max(100, shown);
    draw();
  }, { class: "more" });
  const headers = columns.map((column) => html("th", { class: column.className, scope: "col" },
    button(column.title, () => {
      descending = column === sortColumn ? !descending : column.largestFirst;
      sortColumn = column;
      draw();
    })));

  function toggle(row) {
    const element = rowElement(row);
    if (expansions.has(row)) {
      expansions.get(row).remove();
      expansions.delete(row);
    } else {
      const cell = html("td", { colspan: columns.length }, expand(row));
      expansions.set(row, html("tr", "expansion", cell));
      element.after(expansions.get(row));
    }
    element.querySelector("button").setAttribute("aria-expanded", expansions.has(row));
  }

  function rowElement(row) {
    if (rowElements.has(row)) return rowElements.get(row);
    const act = expand ? toggle : choose;
    // The button gives the keyboard a way in; its click bubbles up to the row.
    const handle = (content) => html("button",
      { type: "button", class: "handle", "aria-expanded": expand ? false : null }, content);
    const cells = columns.map((column, index) =>
      html("td", column.className, act && !index ? handle(column.show(row)) : column.show(row)));
    const element = html("tr", act ? { class: "clickable", onclick: () => act(row) } : "", cells);
    rowElements.set(row, element);
    return element;
  }

  function draw() {
    const ordered = sortColumn ? sortedRows(rows, sortColumn, descending) : rows;
    fill(body, ordered.slice(0, shown).map((row) => [rowElement(row), expansions.get(row)]));
    const direction = descending ? "descending" : "ascending";
    headers.forEach((header, index) =>
      header.setAttribute("aria-sort", columns[index] === sortColumn ? direction : "none"));
    more.hidden = shown >= rows.length;
    if (!more.hidden) more.textContent = `Show more (${formatCount(rows.length - shown)} left)`;
  }

  draw();
  const table = html("table", { id }, html("thead", "", html("tr", "", headers)), body);
  const scroller = html("div", "scroller", table);

  function markChosen(row) {
    const chosen = rowElement(row);
    rowElements.forEach((element) => element.setAttribute("aria-current", element === chosen));
    // scrollIntoView would move the page too.
    const top = chosen.offsetTop - scroller.scrollTop;
    if (top < table.tHead.offsetHeight / 2 || top > scroller.clientHeight) {
      scroller.scrollTop = chosen.offsetTop - scroller.clientHeight / 2;
    }
  }

  return { element: html("div", "", scroller, more), markChosen };
}
