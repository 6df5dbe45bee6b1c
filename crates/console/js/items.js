// What an operator picks or types about items, as the fields of a request.

import { getMessage } from './page.js';

/**
 * The ids of the selected items, each as `batch.index`.
 * @param {URLSearchParams} fields
 */
export function getSelection(fields) {
  if (!fields.has('item')) throw new Error(getMessage('unselected'));
  return fields.getAll('item');
}

/**
 * The item with its edited cells. They go as text, like those of a sheet, and the others go as they came.
 * @param {HTMLFormElement} form
 */
export function getCorrectedRow(form) {
  const row = parseExactly(form.dataset.row ?? '');
  for (const { value, defaultValue, dataset } of form.querySelectorAll('textarea')) {
    const name = dataset.column ?? '';
    const isStructured = row[name] !== null && typeof row[name] === 'object' && /^\s*[[{]/.test(defaultValue);
    if (value !== defaultValue) row[name] = isStructured ? parseExactly(value) : value;
  }
  return row;
}

/**
 * The output that an operator gives for a write.
 * @param {string} text
 */
export function parseOutput(text) {
  try {
    return parseExactly(text);
  } catch (cause) {
    throw new Error(getMessage('invalid_output'), { cause });
  }
}

/**
 * Keeps the digits of each number, which a double may not hold.
 * @param {string} text
 */
export function parseExactly(text) {
  const json = /** @type {any} */ (JSON);
  /** @type {(key: string, value: unknown, context: { source: string }) => unknown} */
  const keepDigits = (_, value, { source }) => (typeof value === 'number' ? json.rawJSON(source) : value);
  return json.parse(text, keepDigits);
}

document.addEventListener('change', ({ target }) => {
  if (!(target instanceof HTMLInputElement) || !target.matches('[data-select-all]')) return;
  for (const box of document.querySelectorAll('input')) if (box.name === 'item') box.checked = target.checked;
});
