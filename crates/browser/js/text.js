// Small helpers for text and for the tree.

export const UNSEEN_TAGS = "head, script, style, noscript, template";

/** @param {string | null | undefined} text */
export function squeeze(text) {
  return (text ?? "").replace(/\s+/g, " ").trim();
}

/**
 * Cuts between words, so that a sensitive number is either whole, and masked, or absent.
 * @param {string} text
 * @param {number} maxLength
 */
export function shorten(text, maxLength) {
  return text.length <= maxLength ? text : `${text.slice(0, maxLength + 1).replace(/[\d\s().-]*\S*$/, "")}…`;
}

/** @param {Element} element */
export function parentOf(element) {
  return element.parentNode instanceof ShadowRoot ? element.parentNode.host : element.parentElement;
}

/**
 * Names an element in an error, without its content.
 * @param {Element} element
 */
export function describe(element) {
  const [firstClass] = element.classList;
  const id = element.getAttribute("id");
  return `<${element.localName}${id ? ` id="${id}"` : firstClass ? ` class="${firstClass}"` : ""}>`;
}
