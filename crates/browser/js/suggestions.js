// Writes a selector for an element, and finds the elements that a failed selector may have meant.

import { VALUE_HOLDERS, captionOf, labelsOf, nameOf, roleOf } from "./roles.js";
import { evaluate, findAll } from "./selectors.js";
import { shorten, squeeze } from "./text.js";
import { faceOf, isVisible } from "./usable.js";

/**
 * @typedef {import("./selectors.js").Part} Part
 * @typedef {{selector: string, parts: Part[]}} Form
 */

const MAX_NAME_LENGTH = 60;
export const FIELDS = "input:not([type=hidden]), input.flatpickr-input, select, textarea, [contenteditable=true]";
export const CLICKABLES =
  "a[href], button, summary, input:is([type=submit], [type=button], [type=image], [type=reset]), [onclick], " +
  "[role=button], [role=link], [role=tab], [role=menuitem], [role=option]";

/** @type {Record<string, string>} */
const POOLS = {
  click: CLICKABLES,
  fill: `:is(${FIELDS}):not(select, [type=checkbox], [type=radio], [type=file], ${CLICKABLES})`,
  select: "select",
  tick: "[type=checkbox], [type=radio], [aria-checked]",
  table: "table",
};

/**
 * A long number is data, which changes and may be sensitive.
 * @param {string} text
 */
function isStableText(text) {
  return text !== "" && text.length <= MAX_NAME_LENGTH && !/\d(?:[ .\-/()]{0,2}\d){4}/.test(text);
}

/** @param {string} text */
function quote(text) {
  return `"${text.replace(/["\\]/g, "\\$&")}"`;
}

/**
 * @param {string} selector
 * @param {object[]} parts
 * @returns {Form}
 */
function createForm(selector, ...parts) {
  return { selector, parts: /** @type {Part[]} */ (parts) };
}

/**
 * An id with a counter or a hash in it is likely to change.
 * @param {Element} element
 */
function listCssForms(element) {
  const { id, localName } = element;
  const [name, testId] = ["name", "data-testid"].map((attribute) => element.getAttribute(attribute));
  const isStable = id && !/\d{3}|[\d:]$|^:/.test(id);
  const forms = [testId && `[data-testid=${quote(testId)}]`, isStable && `#${CSS.escape(id)}`, name && `${localName}[name=${quote(name)}]`];
  return forms.flatMap((css) => (css ? [createForm(css, { kind: "css", css })] : []));
}

/**
 * What a person sees comes first, since it outlasts changes of markup.
 * @param {Element} element
 */
function listForms(element) {
  const role = roleOf(element);
  const isField = element.matches(FIELDS) && !element.matches(CLICKABLES);
  /** @type {(text: string | null | undefined, create: (quoted: string, text: object) => Form) => Form[]} */
  const ifShort = (text, create) => {
    const value = squeeze(text);
    return isStableText(value) ? [create(quote(value), { mode: "exact", value })] : [];
  };
  const caption = isField || element.closest(VALUE_HOLDERS) ? "" : captionOf(element);
  const isValue = !isField && !element.matches(`${CLICKABLES}, :is(h1, h2, h3, h4, h5, h6)`);
  const byName = [
    ...ifShort(isField ? labelsOf(element).find(squeeze) : "", (quoted, text) => createForm(`label=${quoted}`, { kind: "label", text })),
    ...ifShort(element.getAttribute("placeholder"), (quoted, text) =>
      createForm(`placeholder=${quoted}`, { kind: "attribute", attribute: "placeholder", text }),
    ),
    ...ifShort(role && nameOf(element), (quoted, text) => createForm(`role=${role}[name=${quoted}]`, { kind: "role", role, text, states: {} })),
    ...ifShort(caption, (quoted, text) => createForm(`text=${quoted}`, { kind: "text", text })),
  ];
  const byTag = createForm(element.localName, { kind: "css", css: CSS.escape(element.localName) });
  return [...(isValue ? [listCssForms(element), byName] : [byName, listCssForms(element)]).flat(), byTag];
}

/**
 * The row of a table by one of its cells, and then the ancestors that have a name.
 * @param {Element} element
 */
function* listScopes(element) {
  for (const cell of element.closest("tr")?.cells ?? []) {
    const value = cell.contains(element) ? "" : squeeze(captionOf(cell));
    if (!isStableText(value)) continue;
    const parts = [{ kind: "css", css: cell.localName }, { kind: "has_text", text: { mode: "exact", value } }];
    yield createForm(`tr:has(${cell.localName}:text-is(${quote(value)}))`, { kind: "css", css: "tr" }, { kind: "has", parts });
  }
  for (let outer = element.parentElement; outer; outer = outer.parentElement) yield* listCssForms(outer);
}

/**
 * A selector that names only this element in its frame.
 * @param {Element} element
 */
export function suggestSelector(element) {
  const isUnique = (/** @type {Part[]} */ parts) => {
    const matches = evaluate(parts).elements.filter((match) => match === element || isVisible(faceOf(match)));
    return matches.length === 1 && matches[0] === element;
  };
  const forms = listForms(element).filter(({ parts }) => evaluate(parts).elements.includes(element));
  const unique = forms.slice(0, -1).find(({ parts }) => isUnique(parts));
  if (unique) return unique.selector;
  const [{ selector, parts }] = forms;
  for (const scope of listScopes(element)) {
    if (isUnique([...scope.parts, ...parts])) return `${scope.selector} >> ${selector}`;
  }
  return isUnique(parts) ? selector : `${selector} >> nth=${evaluate(parts).elements.indexOf(element)}`;
}

/** @param {Element} element */
export function describeCandidate(element, score = 1) {
  const name = nameOf(element) || (element.closest(VALUE_HOLDERS) ? "" : squeeze(captionOf(element)));
  return { role: roleOf(element) || element.localName, caption: shorten(name, MAX_NAME_LENGTH), selector: suggestSelector(element), score };
}

/** @param {string} text */
function listBigrams(text) {
  const plain = text.normalize("NFD").toLowerCase().replace(/[^\p{L}\d]/gu, "");
  return new Set(Array.from({ length: plain.length - 1 }, (_, index) => plain.slice(index, index + 2)));
}

/**
 * From 0 to 1, by the pairs of letters that they share.
 * @param {Set<string>} expected
 * @param {string} text
 */
function computeSimilarity(expected, text) {
  const actual = listBigrams(text);
  return (2 * [...actual].filter((pair) => expected.has(pair)).length) / (actual.size + expected.size || 1);
}

/**
 * The visible elements that suit the purpose and are most like the selector's last part.
 * @param {Part[]} parts
 * @param {string} purpose
 * @param {number} count
 */
export function findNearest(parts, purpose, count) {
  const last = parts.findLast((part) => part.text ?? part.css ?? part.path ?? part.role);
  const expected = listBigrams(last?.text?.value ?? last?.css ?? last?.path ?? "");
  const pool = findAll(POOLS[purpose] ?? `${FIELDS}, ${CLICKABLES}, h1, h2, h3, [role], [id]`);
  const scored = pool.filter((element) => isVisible(faceOf(element))).map((element) => {
    const names = [nameOf(element), element.id, element.getAttribute("name") ?? ""];
    // With nothing alike, a renamed button is more likely a button than a link.
    const bonus = roleOf(element) === (last?.role ?? "button") ? 0.25 : 0;
    return { element, score: Math.max(...names.map((name) => computeSimilarity(expected, name))) + bonus };
  });
  const plausible = scored.filter(({ score }) => purpose in POOLS || score > 0.4);
  return plausible.toSorted((a, b) => b.score - a.score).slice(0, count).map(({ element, score }) => describeCandidate(element, score));
}
