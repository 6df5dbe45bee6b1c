// Sends forms without leaving the page, so that a refusal loses nothing that was typed.

import { drawArrows } from './arrows.js';
import { getCorrectedRow, getSelection, parseExactly, parseOutput } from './items.js';
import { element, getFields, getMessage, post } from './page.js';

/** With the body, it identifies a start, so that sending it again after a lost reply starts no second run. */
const PAGE_ID = crypto.getRandomValues(new Uint32Array(4)).join('-');
const editForm = document.querySelector('form.edit, form.text, form[data-row]');
const serializeEdits = () => (editForm instanceof HTMLFormElement ? String(getFields(editForm)) : '');
const savedEdits = serializeEdits();
/** @type {string[]} */
const sentBodies = [];
let isLeaving = false;

const hasUnsavedEdits = () => !isLeaving && serializeEdits() !== savedEdits;

/** @param {string} url */
function navigateTo(url) {
  isLeaving = true;
  location.assign(url);
}

/** @param {Element | null} control */
function isConfirmed(control) {
  const question = control?.closest('[data-question]')?.getAttribute('data-question');
  return !question || confirm(question);
}

/** @param {string} text */
function showRefusal(text) {
  element('#refusal p', HTMLElement).textContent = text;
  element('#refusal', HTMLDialogElement).showModal();
}

/**
 * Ignores a second press until the request has failed or the next page has come, and shows why a request failed.
 * @param {HTMLElement} holder
 * @param {() => Promise<void>} request
 */
async function runRequest(holder, request) {
  if (holder.ariaBusy || isLeaving) return;
  holder.ariaBusy = 'true';
  try {
    await request();
  } catch (problem) {
    showRefusal(problem instanceof Error ? problem.message : String(problem));
  } finally {
    if (!isLeaving) holder.ariaBusy = null;
  }
}

/**
 * The answer is either where to go, or a change to review and then send again with the revision that was reviewed.
 * @param {string} url
 * @param {URLSearchParams} fields
 */
async function sendChange(url, fields) {
  const answer = await post(url, fields);
  const next = answer.headers.get('location');
  if (next) return navigateTo(next);
  const review = element('#review', HTMLDialogElement);
  review.innerHTML = await answer.text();
  review.showModal();
  const button = review.querySelector('[data-confirm]');
  fields.set('confirmed', button?.getAttribute('data-confirm') ?? '');
  button?.addEventListener('click', () => runRequest(review, () => sendChange(url, fields)));
}

/**
 * @param {string} url
 * @param {string} body
 */
async function sendCommand(url, body) {
  for (const [id, field] of Object.entries({ 'current-flow': 'current_flow', 'undo-saga': 'undo', 'send-rest': 'send_rest' })) {
    if (url.endsWith('/resume') && document.querySelector(`#${id}:checked`)) body = JSON.stringify({ ...parseExactly(body), [field]: true });
  }
  if (!sentBodies.includes(body)) sentBodies.push(body);
  const answer = await post(url, body, { 'Idempotency-Key': `${PAGE_ID}-${sentBodies.indexOf(body)}` });
  navigateTo(`/runs/${(await answer.json()).id}`);
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function sendForm(form, button) {
  const [fields, url] = [getFields(form, button), button?.getAttribute('formaction') ?? form.action];
  if (form !== editForm && hasUnsavedEdits()) throw new Error(getMessage('unsaved'));
  if (form.matches('[data-send]')) return isConfirmed(button) ? sendChange(url, fields) : undefined;
  if (form.dataset.swap) {
    element(form.dataset.swap, HTMLElement).innerHTML = await (await post(url, fields)).text();
    return drawArrows();
  }
  let body = fields.get('body') ?? '';
  if (form.dataset.row) body = JSON.stringify({ ...JSON.parse(body), rows: [getCorrectedRow(form)] });
  const output = fields.get('output')?.trim();
  if (output) body = JSON.stringify({ ...JSON.parse(body), output: parseOutput(output) });
  if (form.id === 'selection') {
    const ids = getSelection(fields);
    if (button?.matches('[formmethod=get]')) return location.assign(`${url}?items=${ids}`);
    body = JSON.stringify({ items: ids.map((id) => `#${id}`) });
  }
  if (isConfirmed(button)) await sendCommand(url, body);
}

/**
 * The answer is a run to go to, or a status to show.
 * @param {HTMLInputElement} input
 */
async function uploadFile(input) {
  const file = input.files?.[0];
  if (!file || !isConfirmed(input)) return void (input.value = '');
  const url = input.dataset.upload + encodeURIComponent(file.name.split('.').at(-1)?.toLowerCase() ?? '');
  const answer = await post(url, file).finally(() => (input.value = ''));
  if (answer.status === 202) return navigateTo(`/runs/${(await answer.json()).id}`);
  input.closest('label')?.nextElementSibling?.replaceChildren(`${file.name}: ${await answer.text()}`);
}

document.addEventListener('submit', (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.matches('[data-send], [data-api], [data-swap]')) return;
  event.preventDefault();
  runRequest(form, () => sendForm(form, event.submitter));
});

// The form around it stays busy, so that Run cannot start on the file that is being replaced.
document.addEventListener('change', ({ target }) => {
  if (!(target instanceof HTMLInputElement) || !target.dataset.upload) return;
  runRequest(target.form ?? target, () => uploadFile(target));
});

document.addEventListener('click', ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  if (target.dataset.open && hasUnsavedEdits()) showRefusal(getMessage('unsaved'));
  else if (target.dataset.open) element(`#${target.dataset.open}`, HTMLDialogElement).showModal();
  if (target.matches('[data-close]')) target.closest('dialog')?.close();
});

addEventListener('beforeunload', (event) => {
  if (hasUnsavedEdits()) event.preventDefault();
});

// A page from the back-forward cache shows a file that may have changed since.
addEventListener('pageshow', ({ persisted }) => {
  if (persisted) location.reload();
});

for (const form of document.forms) if (form.matches('[data-autosend]')) form.requestSubmit();
