// select2, Chosen and flatpickr hide a control, and show elements of their own in its place.

import { squeeze } from "./text.js";
import { findOption } from "./values.js";
import { NotYet, isVisible } from "./usable.js";

const LIST_WIDGETS = ".select2-container, .chosen-container";
const OPEN_LISTS = ".select2-container--open, .chosen-with-drop";
const OPTION_ROWS = ".select2-results__option[role=option], .chosen-results :is(.active-result, .disabled-result)";
const ESCAPE_KEY_CODE = 27;
export const WIDGET_PARTS = `${LIST_WIDGETS}, .flatpickr-calendar`;

/**
 * What a widget shows in place of this control, if it has one.
 * @param {Element} control
 */
export function findWidgetFace(control) {
  const next = control.nextElementSibling;
  if (control instanceof HTMLSelectElement && next?.matches(LIST_WIDGETS)) {
    // The middle of a multiple list may be the button that removes a choice.
    return (control.multiple && [...next.querySelectorAll("input, textarea")].find(isVisible)) || next;
  }
  return control.matches("input[type=hidden].flatpickr-input") && next?.matches("input") ? next : null;
}

/**
 * The control behind a widget's face. Any other element is its own control.
 * @param {Element} element
 */
export function findControl(element) {
  const isFace = element.matches(`${LIST_WIDGETS}, .select2-selection, .chosen-single`);
  const control = (isFace ? element.closest(LIST_WIDGETS) : element)?.previousElementSibling;
  return control && findWidgetFace(control) ? control : element;
}

/** @param {Element} element */
export function isCalendar(element) {
  return element.matches("input.flatpickr-input");
}

/**
 * Removes a list's other choices, and gives the labels that are still to be chosen.
 * @param {HTMLSelectElement} list
 * @param {string[]} values
 */
export function listMissingOptions(list, values) {
  if (values.length !== 1 && !list.multiple) throw new TypeError("it takes exactly one option");
  const options = values.map((value) => findOption(list, value));
  if (options.some((option) => option?.matches(":disabled"))) throw new NotYet("the option was disabled");
  const others = list.multiple ? [...list.selectedOptions].filter((option) => !options.includes(option)) : [];
  for (const option of others) option.selected = false;
  for (const type of others.length ? ["change", "chosen:updated"] : []) list.dispatchEvent(new Event(type, { bubbles: true }));
  return values.flatMap((value, index) => (options[index]?.selected ? [] : [options[index]?.label ?? value]));
}

/** Returns false if the open list has no search field. */
export function focusWidgetSearch() {
  const fields = document.querySelectorAll(".select2-container--open .select2-search__field, .chosen-with-drop input");
  const field = /** @type {HTMLInputElement | undefined} */ ([...fields].findLast(isVisible));
  field?.focus();
  field?.select();
  return field?.readOnly === false;
}

/** @param {Element} list */
export function isWidgetOpen(list) {
  return list.nextElementSibling?.matches(OPEN_LISTS) ?? false;
}

/**
 * Throws until the open list shows an option with the text `label`.
 * @param {string} label
 */
export function requireWidgetOption(label) {
  const rows = [...document.querySelectorAll(`:is(${OPEN_LISTS}) :is(${OPTION_ROWS})`)];
  if (!rows.some((row) => squeeze(row.textContent) === squeeze(label))) {
    throw new NotYet("none of the options that its search found had the text given");
  }
}

/**
 * Sends Escape without bubbling, so that a modal around the list stays open.
 * @param {Element} list
 */
export function closeWidget(list) {
  if (!isWidgetOpen(list)) return;
  const target = list.nextElementSibling?.querySelector(".select2-selection, input");
  for (const type of ["keydown", "keyup"]) target?.dispatchEvent(new KeyboardEvent(type, { keyCode: ESCAPE_KEY_CODE }));
}
