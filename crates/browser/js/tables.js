// Reads a table as a person sees it.

import { isVisible } from "./usable.js";
import { fieldKind, textOf, valueOf } from "./values.js";

/**
 * The header and then the records. A merged cell is repeated in each place that it spans.
 * @param {HTMLTableElement} table
 */
export function readTable(table) {
  const rows = [...table.rows].filter((row) => isVisible(row) && row.parentElement?.localName !== "tfoot");
  const headIndex = rows.findLastIndex((row) => row.parentElement === table.tHead);
  const headingsIndex = rows.findIndex((row) => row.cells.length > 1 && !row.querySelector(":scope > td"));
  // A scrolling table keeps its header at no height, and shows a copy in another table.
  const head = [...(table.tHead?.rows ?? [])].filter((row) => row.checkVisibility());
  const lastIndex = head.length > 0 ? headIndex : Math.max(headingsIndex, 0);
  const header = readHeader(head.length > 0 ? head : rows.slice(lastIndex, lastIndex + 1));
  const body = rows.slice(lastIndex + 1);
  const records = readGrid(body, readValue).filter((cells, index) => {
    const isRepeatedHeader = !body[index].querySelector(":scope > td") && cells.join() === header.join();
    return !isRepeatedHeader && !isNotice(body[index], header.length);
  });
  return [header, ...records];
}

/**
 * The lowest row that names the columns, which a row of filters does not.
 * @param {HTMLTableRowElement[]} rows
 */
function readHeader(rows) {
  const grid = readGrid(rows, readHeading);
  const isFilterRow = (/** @type {HTMLTableRowElement} */ row) =>
    [...row.cells].every((cell) => cell.querySelector("input, select") || !readHeading(cell));
  const index = rows.findLastIndex((row) => !isFilterRow(row));
  return grid.at(index) ?? [];
}

/**
 * A field shows its value, which `innerText` leaves out, and a menu shows only the chosen option.
 * @param {HTMLTableCellElement} cell
 */
function readValue(cell) {
  const isShownField = (/** @type {Element} */ field) =>
    isVisible(field) && (field.localName === "select" || ![null, "password"].includes(fieldKind(field)));
  const fields = [...cell.querySelectorAll("input, textarea, select")].filter(isShownField);
  return fields.length > 0 ? [readHeading(cell), ...fields.map(valueOf).flat()].join(" ").trim() : textOf(cell);
}

/** @param {HTMLTableCellElement} cell */
function readHeading(cell) {
  const options = [...cell.querySelectorAll("select")].map(textOf);
  return options.reduce((text, option) => text.replace(option, ""), textOf(cell)).trim();
}

/**
 * One cell across the table, such as "No data available" or the title of a group.
 * @param {HTMLTableRowElement} row
 * @param {number} columnCount
 */
function isNotice(row, columnCount) {
  const [cell, second] = row.cells;
  const spansTable = columnCount > 1 && !second && cell?.colSpan >= columnCount;
  return spansTable || cell?.matches(".dataTables_empty, .dt-empty");
}

/**
 * @param {HTMLTableRowElement[]} rows
 * @param {(cell: HTMLTableCellElement) => string} readCell
 */
function readGrid(rows, readCell) {
  /** @type {string[][]} */
  const grid = rows.map(() => []);
  rows.forEach((row, top) => {
    let left = 0;
    for (const cell of [...row.cells].filter((cell) => cell.checkVisibility())) {
      while (grid[top][left] !== undefined) left++;
      const text = readCell(cell);
      for (const line of grid.slice(top, top + Math.max(cell.rowSpan, 1))) {
        for (let column = left; column < left + cell.colSpan; column++) line[column] = text;
      }
    }
  });
  return grid.map((line) => Array.from(line, (text) => text ?? ""));
}
