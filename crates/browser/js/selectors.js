// Finds the elements that a selector names, in the document and its open shadow roots. `src/selector.rs` parses it.

import { labelsOf, nameOf, roleOf, stateOf } from "./roles.js";
import { UNSEEN_TAGS, parentOf, squeeze } from "./text.js";
import { faceOf, isVisible } from "./usable.js";

/**
 * @typedef {{mode: "loose" | "exact" | "contained" | "pattern", value: string, flags?: string}} TextQuery
 * @typedef {{elements: Element[], exact: boolean}} Matches
 * @typedef {object} Part Each kind has only its own fields.
 * @property {string} kind
 * @property {string} css
 * @property {Part[][]} choices
 * @property {Part[]} parts
 * @property {TextQuery} text
 * @property {string} attribute
 * @property {string} role
 * @property {Record<string, string>} states
 * @property {string} path
 * @property {number} index
 * @property {boolean} visible
 * @typedef {(part: Part, scopes: Element[]) => Element[] | Matches} Engine
 */

/**
 * These look inside the elements found so far.
 * @type {Record<string, Engine>}
 */
const queries = {
  css: ({ css }, scopes) => (css === ":scope" ? scopes : findAll(css, scopes)),
  any: ({ choices }, scopes) => sortInDocument(choices.flatMap((parts) => evaluate(parts, scopes).elements)),
  text({ text }, scopes) {
    const { elements, exact } = filterByText(gatherTexts(scopes), text);
    return { elements: keepInnermost(elements), exact };
  },
  label({ text }, scopes) {
    const fields = findAll("input, select, textarea, button, output, [aria-label], [aria-labelledby]", scopes);
    return filterByText(new Map(fields.map((field) => [field, labelsOf(field)])), text);
  },
  attribute({ attribute, text }, scopes) {
    const owners = findAll(`[${attribute}]`, scopes);
    return filterByText(new Map(owners.map((owner) => [owner, [owner.getAttribute(attribute) ?? ""]])), text);
  },
  role({ role, text, states }, scopes) {
    const hasStates = (/** @type {Element} */ element) =>
      Object.entries(states).every(([name, value]) => stateOf(element, name) === value);
    const isShown = (/** @type {Element} */ element) => isVisible(faceOf(element));
    const elements = findAll("*", scopes).filter((element) => roleOf(element) === role && hasStates(element) && isShown(element));
    return text ? filterByText(new Map(elements.map((element) => [element, [nameOf(element)]])), text) : elements;
  },
  xpath: ({ path }, scopes) => scopes.flatMap((scope) => findByXPath(path, scope)),
};

/**
 * These narrow the elements found so far, or move on from them.
 * @type {Record<string, Engine>}
 */
const filters = {
  rest: ({ css }, elements) => elements.flatMap((element) => continueCss(css, element)),
  has: ({ parts }, elements) => elements.filter((element) => evaluate(parts, [element]).elements.length > 0),
  not({ parts }, elements) {
    const excluded = new Set(evaluate(parts).elements);
    return elements.filter((element) => !excluded.has(element));
  },
  has_text({ text }, elements) {
    const texts = gatherTexts(elements);
    return filterByText(new Map(elements.map((element) => [element, texts.get(element) ?? []])), text);
  },
  innermost: (_, elements) => keepInnermost(elements),
  nth: ({ index }, elements) => elements.slice(index, index + 1 || undefined),
  visible: ({ visible }, elements) => elements.filter((element) => isVisible(faceOf(element)) === visible),
};

/**
 * @param {Part[]} parts
 * @param {Element[]} scopes
 * @returns {Matches}
 */
export function evaluate(parts, scopes = [document.documentElement]) {
  let [elements, exact] = [scopes, true];
  for (const part of parts) {
    const found = (queries[part.kind] ?? filters[part.kind])(part, elements);
    elements = [...new Set(Array.isArray(found) ? found : found.elements)];
    exact &&= Array.isArray(found) || found.exact;
  }
  return { elements, exact };
}

/**
 * @param {Part[]} parts
 * @param {number[]} starts The indexes of the parts at which a chain may enter this frame.
 * @returns {Matches}
 */
export function match(parts, starts) {
  const results = starts.map((start) => evaluate(parts.slice(start))).filter(({ elements }) => elements.length > 0);
  const elements = new Set(results.flatMap((result) => result.elements));
  return { elements: [...elements], exact: results.every((result) => result.exact) };
}

/**
 * The `starts` of a child frame: a chain goes on there if it has come to the frame, or to an element around it.
 * @param {Element} owner
 * @param {{parts: Part[], starts: number[]}} chain
 */
export function enterFrame(owner, { parts, starts }) {
  const hasReached = (/** @type {number} */ end) => (/** @type {number} */ start) =>
    start === end || (start < end && evaluate(parts.slice(start, end)).elements.some((outer) => outer.contains(owner)));
  return listQueryIndexes(parts).filter((end) => starts.some(hasReached(end)));
}

/** @param {Part[]} parts */
export function listQueryIndexes(parts) {
  return [...parts.keys()].filter((index) => parts[index].kind in queries);
}

/**
 * @param {string} css
 * @param {Element[]} scopes
 */
export function findAll(css, scopes = [document.documentElement]) {
  return scopes.flatMap((scope) => findByCss(css, scope === document.documentElement ? document : scope));
}

/**
 * @param {string} css
 * @param {Document | ShadowRoot | Element} root
 * @returns {Element[]}
 */
function findByCss(css, root) {
  let found = [...root.querySelectorAll(css)];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_ELEMENT);
  do {
    const { shadowRoot } = /** @type {Element} */ (walker.currentNode);
    if (shadowRoot) found = found.concat(findByCss(css, shadowRoot));
  } while (walker.nextNode());
  return found;
}

/**
 * Naming the element by its position lets the browser evaluate whatever follows it, siblings included.
 * @param {string} css
 * @param {Element} element
 */
function continueCss(css, element) {
  const parent = /** @type {ParentNode} */ (element.parentNode);
  const outer = parent instanceof Document ? "" : parent instanceof ShadowRoot ? ":host > " : ":scope > ";
  const own = outer ? `:nth-child(${[...parent.children].indexOf(element) + 1})` : ":root";
  return [...parent.querySelectorAll(outer + own + css)];
}

/**
 * @param {string} path
 * @param {Element} scope
 */
function findByXPath(path, scope) {
  const isTop = scope === document.documentElement;
  const relative = isTop ? path : path.replace(/^(\(*)\//, "$1./");
  const result = document.evaluate(relative, isTop ? document : scope, null, XPathResult.ORDERED_NODE_SNAPSHOT_TYPE);
  const nodes = Array.from({ length: result.snapshotLength }, (_, index) => result.snapshotItem(index));
  return nodes.filter((node) => node instanceof Element);
}

/** @param {Element[]} elements */
function sortInDocument(elements) {
  return elements.toSorted((a, b) => (a.compareDocumentPosition(b) & Node.DOCUMENT_POSITION_FOLLOWING ? -1 : 1));
}

/** @param {Element[]} elements */
function keepInnermost(elements) {
  const outer = new Set(elements.map(parentOf));
  return elements.filter((element) => !outer.has(element));
}

/**
 * The text of each of these elements, and of all inside them.
 * @param {Element[]} roots
 */
export function gatherTexts(roots) {
  /** @type {Map<Element, string[]>} */
  const texts = new Map();
  /**
   * @param {Node} node
   * @returns {string}
   */
  const gather = (node) => {
    if (node instanceof Text) return node.data;
    if (!(node instanceof Element) || node.matches(UNSEEN_TAGS)) return "";
    if (node instanceof HTMLBRElement) return " ";
    const known = texts.get(node);
    if (known) return known[0];
    const children = [...(node.shadowRoot?.childNodes ?? []), ...node.childNodes];
    const isButton = node instanceof HTMLInputElement && ["button", "submit", "reset"].includes(node.type);
    const text = isButton ? node.value : children.map(gather).join("");
    texts.set(node, [text]);
    return text;
  };
  roots.forEach(gather);
  return texts;
}

/**
 * Whole texts win over texts that only contain the query, so `Save` never means `Save as` beside a `Save`.
 * @param {Map<Element, string[]>} texts
 * @param {TextQuery} query
 * @returns {Matches}
 */
function filterByText(texts, { mode, value, flags }) {
  /** @param {(text: string) => boolean} fits */
  const select = (fits) => [...texts].filter(([, own]) => own.map(squeeze).some(fits)).map(([element]) => element);
  if (mode === "pattern") {
    const pattern = new RegExp(value, flags);
    return { elements: select((text) => pattern.test(text)), exact: true };
  }
  const expected = squeeze(value);
  const whole = mode === "contained" ? [] : select((text) => text === expected);
  if (whole.length || mode === "exact") return { elements: whole, exact: true };
  return { elements: select((text) => text.toLowerCase().includes(expected.toLowerCase())), exact: mode === "contained" };
}
