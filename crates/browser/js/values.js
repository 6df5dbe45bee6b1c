// Reads and sets what elements hold.

import { squeeze } from "./text.js";
import { NotYet } from "./usable.js";

/** Inputs that are operated through a picker, not by typing text. */
const PICKERS = ["date", "time", "datetime-local", "month", "week", "color", "range"];
const TEXT_INPUTS = ["text", "password", "email", "number", "search", "tel", "url"];

/**
 * @param {Element} element
 * @returns {"line" | "password" | "lines" | "rich" | "picker" | null}
 */
export function fieldKind(element) {
  if (element instanceof HTMLTextAreaElement) return "lines";
  if (element instanceof HTMLInputElement) {
    if (element.type === "password") return "password";
    return TEXT_INPUTS.includes(element.type) ? "line" : PICKERS.includes(element.type) ? "picker" : null;
  }
  return element instanceof HTMLElement && element.isContentEditable ? "rich" : null;
}

/** @param {Element} element */
export function isTickable(element) {
  return element.matches("input[type=checkbox], input[type=radio], [aria-checked]");
}

/** @param {Element} element */
export function valueOf(element) {
  if (isTickable(element)) return element.matches(":checked, [aria-checked=true]");
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) return element.value;
  if (element instanceof HTMLSelectElement) {
    const chosen = [...element.selectedOptions].map((option) => option.label);
    return element.multiple ? chosen : (chosen[0] ?? "");
  }
  return textOf(element);
}

/** @param {Element} element */
export function textOf(element) {
  const text = element instanceof HTMLElement ? element.innerText : element.textContent;
  return (text ?? "").replaceAll("\u00a0", " ").trim().toWellFormed();
}

/** @param {Element} element */
export function selectContent(element) {
  if (element instanceof HTMLInputElement || element instanceof HTMLTextAreaElement) element.select();
  else getSelection()?.selectAllChildren(element);
}

/**
 * @param {HTMLSelectElement} list
 * @param {string} text
 */
export function findOption(list, text) {
  const options = [...list.options];
  return options.find(({ label }) => squeeze(label) === squeeze(text)) ?? options.find(({ value }) => value === text);
}

/**
 * @param {HTMLSelectElement} list
 * @param {string[]} texts
 */
export function pickOptions(list, texts) {
  if (texts.length !== 1 && !list.multiple) throw new TypeError("it takes exactly one option");
  const chosen = texts.map((text) => {
    const option = findOption(list, text);
    if (!option) throw new NotYet(`none of its ${list.length} options had the text or value given`);
    if (option.matches(":disabled")) throw new NotYet("the option was disabled");
    return option;
  });
  list.selectedIndex = -1;
  for (const option of chosen) option.selected = true;
}

/** @param {Element} element */
export function announceChange(element) {
  element.dispatchEvent(new Event("input", { bubbles: true, composed: true }));
  element.dispatchEvent(new Event("change", { bubbles: true }));
}
