// The ARIA role, name and state of an element. A name never holds the value of a field.

import { UNSEEN_TAGS, squeeze } from "./text.js";
import { isDisabled } from "./usable.js";

/** @type {Record<string, string>} */
const TAG_ROLES = {
  article: "article", aside: "complementary", button: "button", dialog: "dialog", fieldset: "group",
  footer: "contentinfo", form: "form", h1: "heading", h2: "heading", h3: "heading", h4: "heading", h5: "heading",
  h6: "heading", header: "banner", img: "img", li: "listitem", main: "main", nav: "navigation", ol: "list",
  option: "option", output: "status", p: "paragraph", progress: "progressbar", section: "region", summary: "button",
  table: "table", tbody: "rowgroup", td: "cell", textarea: "textbox", thead: "rowgroup", tr: "row", ul: "list",
};

/** @type {Record<string, string>} */
const INPUT_ROLES = {
  button: "button", checkbox: "checkbox", file: "button", hidden: "", image: "button", number: "spinbutton",
  radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
};

const NAMED_BY_CONTENT = [
  "button", "cell", "checkbox", "columnheader", "gridcell", "heading", "link", "menuitem", "option", "radio", "row",
  "rowheader", "switch", "tab", "tooltip", "treeitem",
];

/** The elements whose content is a value. */
export const VALUE_HOLDERS =
  "select, textarea, [contenteditable]:not([contenteditable=false]), [role=textbox], [role=combobox], .chosen-container";

/** @param {Element} element */
export function roleOf(element) {
  const [explicit] = squeeze(element.getAttribute("role")).split(" ");
  if (explicit) return explicit;
  if (element instanceof HTMLInputElement) return INPUT_ROLES[element.type] ?? (element.list ? "combobox" : "textbox");
  if (element instanceof HTMLSelectElement) return element.multiple || element.size > 1 ? "listbox" : "combobox";
  if (element.localName === "th") return element.matches("[scope=row], tr:has(> td) > *") ? "rowheader" : "columnheader";
  if (element.localName === "a") return element.hasAttribute("href") ? "link" : "";
  return TAG_ROLES[element.localName] ?? "";
}

/** @param {Element} element */
export function nameOf(element) {
  const names = labelsOf(element);
  if (element instanceof HTMLInputElement && roleOf(element) === "button" && element.type !== "file") {
    names.push(element.value, element.alt, element.type === "submit" ? "Submit" : "");
  } else if (NAMED_BY_CONTENT.includes(roleOf(element))) {
    names.push(captionOf(element));
  }
  names.push(...["alt", "title", "placeholder"].map((attribute) => element.getAttribute(attribute) ?? ""));
  return names.map(squeeze).find(Boolean) ?? "";
}

/**
 * @param {Element} element
 * @param {string} name
 */
export function stateOf(element, name) {
  if (name === "disabled") return String(isDisabled(element));
  const native = name === "level" ? /^h(\d)$/.exec(element.localName)?.[1] : Reflect.get(element, name);
  return String(element.getAttribute(`aria-${name}`) ?? native ?? false);
}

/** @param {Element} field */
export function labelsOf(field) {
  const root = /** @type {Document | ShadowRoot} */ (field.getRootNode());
  const named = (field.getAttribute("aria-labelledby") ?? "").split(/\s+/).map((id) => root.getElementById(id));
  // The input that flatpickr hides is no longer labelable, but its label still names it.
  const isHidden = field.matches("input[type=hidden][id]");
  const own = /** @type {HTMLInputElement} */ (field).labels ?? [];
  const labels = [...(isHidden ? root.querySelectorAll(`label[for="${CSS.escape(field.id)}"]`) : own)];
  const names = named.filter((element) => !element?.closest(VALUE_HOLDERS)).map(captionOf).join(" ");
  return [names, field.getAttribute("aria-label") ?? "", ...labels.map(captionOf)];
}

/**
 * The words of an element, less those of the fields inside it.
 * @param {Node | null} node
 * @returns {string}
 */
export function captionOf(node) {
  if (node instanceof Text) return node.data;
  if (!(node instanceof Element) || node.matches(`${VALUE_HOLDERS}, ${UNSEEN_TAGS}`)) return "";
  const children = [...(node.shadowRoot?.childNodes ?? []), ...node.childNodes];
  const isHidden = (/** @type {Element} */ child) => child.ariaHidden === "true" || getComputedStyle(child).display === "none";
  const shown = children.filter((child) => !(child instanceof Element && isHidden(child)));
  const text = node.getAttribute("alt") ?? shown.map(captionOf).join("");
  return node.matches("br, div, li, p, td, th") ? ` ${text} ` : text;
}
