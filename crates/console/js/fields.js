// A step's form as it is filled in: the sentence, the panel's defaults, rows of values, and names to insert.

import { element, getFields, post } from './page.js';

/** @type {HTMLInputElement | HTMLTextAreaElement | undefined} */
let lastField;
let previewCount = 0;

/** @param {HTMLFormElement} form */
async function updatePreview(form) {
  const [sentence, number] = [element('#sentence', HTMLElement), ++previewCount];
  const request = post(sentence.dataset.preview ?? '', getFields(form)).then((answer) => answer.json());
  const preview = await request.catch((problem) => ({ sentence: problem.message }));
  if (number !== previewCount) return;
  sentence.textContent = preview.sentence ?? '';
  if ('mayBeInDoubt' in preview) element('#doubt-question', HTMLElement).hidden = !preview.mayBeInDoubt;
}

/**
 * Each mode has its own defaults. Going back to the saved mode restores the saved values.
 * @param {HTMLSelectElement} mode
 */
function applyModeDefaults(mode) {
  for (const id of ['#reset_on_success', '#stops_at_permanent']) {
    const box = element(id, HTMLInputElement);
    const modeDefault = id === '#reset_on_success' && mode.value === 'sequential';
    box.checked = mode.selectedOptions[0].defaultSelected ? box.defaultChecked : modeDefault;
  }
}

/**
 * The last row is always blank.
 * @param {Element} row
 */
function appendBlankRow(row) {
  const blank = /** @type {Element} */ (row.cloneNode(true));
  element('input', HTMLInputElement, blank).value = '';
  element('textarea', HTMLTextAreaElement, blank).value = '';
  row.after(blank);
}

document.addEventListener('input', ({ target }) => {
  if (!(target instanceof Element)) return;
  if (target instanceof HTMLSelectElement && target.id === 'mode') applyModeDefaults(target);
  const lastRow = target.closest('.rows > .row:last-child');
  if (lastRow) appendBlankRow(lastRow);
  const form = target.closest('form');
  if (form?.querySelector('#sentence')) updatePreview(form);
});

document.addEventListener('focusin', ({ target }) => {
  const isField = target instanceof HTMLTextAreaElement || target instanceof HTMLInputElement;
  if (isField && target.type.startsWith('text') && target.closest('form.edit')) lastField = target;
});

document.addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.matches('[data-remove-row]')) target.closest('.row')?.remove();
  if (!target.dataset.insert || !lastField) return;
  lastField.focus();
  // Unlike setting the value, this can be undone.
  document.execCommand('insertText', false, target.dataset.insert);
});
