// What evidence shows of a frame: an outline without field values, and covers for a picture.

import { VALUE_HOLDERS, captionOf, nameOf, roleOf } from "./roles.js";
import { findAll, gatherTexts, listQueryIndexes, match } from "./selectors.js";
import { CLICKABLES, FIELDS } from "./suggestions.js";
import { parentOf, shorten, squeeze } from "./text.js";
import { faceOf, isDisabled, isVisible } from "./usable.js";

const MAX_LINE_LENGTH = 200;
/** A value that is split among elements is looked for in ancestors with up to this much text. */
const MAX_JOINED_LENGTH = 500;
const ALERTS = "[role=alert], [role=status], .alert, .error, .errorlist, .errornote, .invalid-feedback, .toast";
const BOX_COVER = { filter: "contrast(0)", backgroundColor: "gray", clipPath: "inset(0)" };
/** For what has no box with a background, such as the text of an SVG. */
const SHAPE_COVER = { filter: "opacity(0)" };

/** @type {Map<Element, Animation>} */
const covers = new Map();
/** @type {Element[]} */
let listedElements = [];

/** @param {number} maxLineCount Links are left out first, since menus have many. */
export function outlinePage(maxLineCount) {
  const all = findAll(`h1, h2, h3, h4, [role=heading], dialog, [role=dialog], ${ALERTS}, ${FIELDS}, ${CLICKABLES}`);
  const shown = all.filter((element) => isVisible(faceOf(element)) && !parentOf(element)?.closest(VALUE_HOLDERS));
  const getRank = (/** @type {Element} */ element) => (element.matches(ALERTS) ? 0 : roleOf(element) === "link" ? 2 : 1);
  const kept = new Set(shown.toSorted((a, b) => getRank(a) - getRank(b)).slice(0, maxLineCount));
  const lines = shown.filter((element) => kept.has(element)).map(describeLine);
  return { title: shorten(document.title, MAX_LINE_LENGTH), lines };
}

/** @param {Element} element */
function describeLine(element) {
  const isAlert = element.matches(ALERTS) && !element.matches(FIELDS);
  const name = isAlert ? squeeze(captionOf(element)) : nameOf(element) || (element.getAttribute("name") ?? "");
  const states = [isDisabled(element) && " (disabled)", element.ariaInvalid === "true" && " (invalid)"].filter(Boolean);
  return `${isAlert ? "alert" : roleOf(element) || element.localName}: ${shorten(name, MAX_LINE_LENGTH)}${states.join("")}`;
}

/**
 * The element that draws this one.
 * @param {Element} element
 * @returns {Element}
 */
function findBox(element) {
  const hasNoBox = getComputedStyle(element).display === "contents" || element.matches("tspan, textPath");
  return hasNoBox ? findBox(parentOf(element) ?? document.documentElement) : element;
}

/**
 * What a style, or an image that did not load, shows of an element.
 * @param {Element} element
 */
function listGeneratedTexts(element) {
  const contents = ["::before", "::after"].map((pseudo) => getComputedStyle(element, pseudo).content);
  const generated = contents.filter((content) => !["none", "normal"].includes(content));
  const attributes = generated.some((content) => content.includes("attr(")) ? [...element.attributes] : [];
  return [...generated, ...attributes.map(({ value }) => value), element.getAttribute("alt") ?? ""];
}

/** The texts on show, for the driver to say which are sensitive. The sensitive values never enter the page. */
export function listTexts() {
  const entries = [...gatherTexts([document.documentElement])].map(([element, [text]]) => {
    const texts = [...element.childNodes].flatMap((node) => (node instanceof Text ? [node.data] : []));
    const own = [...texts, ...listGeneratedTexts(element)].join(" ");
    const value = element.matches("input, textarea") ? Reflect.get(element, "value") : "";
    const label = element instanceof HTMLSelectElement ? [...element.selectedOptions].map((option) => option.label).join(" ") : "";
    const joined = squeeze(text).length <= MAX_JOINED_LENGTH ? text : own;
    return { element, text: squeeze([joined, value, label, element.getAttribute("placeholder")].join(" ")), own };
  });
  const shown = entries.filter(({ element, text, own }) => (text || own) && findBox(element).checkVisibility());
  listedElements = shown.map(({ element }) => element);
  return shown.map(({ text, own }) => [text, squeeze(own)]);
}

/**
 * An animation changes how an element is drawn, and nothing that the page's scripts observe. Gives how many are new.
 * @param {{own: number[], joined: number[]}} marked Indexes in the last `listTexts`, by which of its texts is sensitive.
 * @param {import("./selectors.js").Part[][]} selectors
 */
export function coverElements({ own, joined }, selectors) {
  const holders = joined.map((index) => listedElements[index]);
  const innermost = holders.filter((outer) => !holders.some((inner) => inner !== outer && outer.contains(inner)));
  // A chain may have entered this frame at any link, and covering too much is safe.
  const listed = selectors.flatMap((parts) => match(parts, window === top ? [0] : listQueryIndexes(parts)).elements);
  const elements = [...innermost, ...own.map((index) => listedElements[index]), ...listed, ...findAll("[type=password]")];
  const countBefore = covers.size;
  for (const element of elements.map(faceOf).map(findBox)) {
    const cover = element instanceof HTMLElement ? BOX_COVER : SHAPE_COVER;
    if (!covers.has(element)) covers.set(element, element.animate([cover, cover], { duration: Infinity }));
    if (getComputedStyle(element).filter !== cover.filter) throw new TypeError("the page's style overrides a cover");
  }
  return covers.size - countBefore;
}

export function uncoverElements() {
  covers.forEach((animation) => animation.cancel());
  covers.clear();
  listedElements = [];
}
