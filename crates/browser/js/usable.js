// Whether a person could use an element now: visible, enabled, within reach and at rest.

import { describe, parentOf } from "./text.js";
import { findWidgetFace } from "./widgets.js";

/** @typedef {{x: number, y: number}} Point */

/** What stands in the way of an action for now. The driver asks again. */
export class NotYet extends Error {}

/** The middle first, then nearer the edges, as fractions of a box. */
const SPOTS = [[0.5, 0.5], [0.15, 0.5], [0.85, 0.5], [0.5, 0.15], [0.5, 0.85]];

const FRAME_MS = 16;
const MASK_DELAY_MS = 15;

/** @type {WeakMap<Element, string>} */
const restingPlaces = new WeakMap();

/** Whether the document is still coming in. One that a script writes may say "loading" for good, and is not. */
export function isArriving() {
  if (document.readyState !== "loading") return false;
  const [timing] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  return timing?.domInteractive === 0 && timing.name !== "about:blank";
}

/**
 * @param {Element} element
 * @returns {boolean}
 */
export function isVisible(element) {
  if (getComputedStyle(element).display === "contents") return [...element.children].some(isVisible);
  const { width, height } = element.getBoundingClientRect();
  return width > 0 && height > 0 && element.checkVisibility({ visibilityProperty: true });
}

/**
 * What a person sees of an element. Styled checkboxes hide the input and show its label.
 * @param {Element} element
 * @returns {Element}
 */
export function faceOf(element) {
  if (!(element instanceof HTMLInputElement) || !["checkbox", "radio"].includes(element.type)) {
    return findWidgetFace(element) ?? element;
  }
  const { width, left } = element.getBoundingClientRect();
  if (isVisible(element) && width > 1 && left + scrollX >= 0) return element;
  return [...(element.labels ?? [])].find(isVisible) ?? element;
}

/** @param {Element} element */
export function isDisabled(element) {
  const control = element.closest("button, input, select, textarea") ?? element;
  return control.matches(":disabled") || element.closest("[aria-disabled=true]") !== null;
}

/**
 * Whether input that lands on `hit` reaches `element`.
 * @param {Element | null} hit
 * @param {Element} element
 */
export function reaches(hit, element) {
  const control = element.closest("button, a[href]");
  for (let node = hit; node; node = node.assignedSlot ?? parentOf(node)) {
    if (node === element || node === control) return true;
    if (node instanceof HTMLLabelElement && node.control === element) return true;
  }
  return false;
}

/** @param {Point} point */
export function elementAt({ x, y }) {
  let hit = document.elementFromPoint(x, y);
  for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(x, y)) && inner !== hit; ) hit = inner;
  return hit;
}

/**
 * A point where the mouse would land on the element, which is scrolled clear of sticky bars if need be.
 * @param {Element} element
 */
export function pointOn(element) {
  let cover = null;
  for (const block of /** @type {const} */ ([null, "center", "end", "start"])) {
    if (block) scrollTo(element, block);
    for (const point of spotsOf(element)) {
      const hit = elementAt(point);
      if (reaches(hit, element)) return point;
      cover ??= hit;
    }
  }
  throw blockedBy(cover);
}

/** @param {Element | null} cover */
export function blockedBy(cover) {
  return new NotYet(cover ? `it was covered by ${describe(cover)}` : "it was outside the window");
}

/**
 * @param {Element} element
 * @param {ScrollLogicalPosition} block
 */
export function scrollTo(element, block) {
  element.scrollIntoView({ block, inline: "center", behavior: "instant" });
}

/** @param {Element} element */
function* spotsOf(element) {
  for (const box of element.getClientRects()) {
    const [left, top] = [Math.max(box.left, 0), Math.max(box.top, 0)];
    const [width, height] = [Math.min(box.right, innerWidth) - left, Math.min(box.bottom, innerHeight) - top];
    if (width <= 0 || height <= 0) continue;
    for (const [across, down] of SPOTS) yield { x: left + width * across, y: top + height * down };
  }
}

/**
 * Watching for movement takes a frame, which is spared for an element that is where it last stood still.
 * @param {Element} element
 */
export async function requireRest(element) {
  const place = placeOf(element);
  if (restingPlaces.get(element) === place && !isAnimated(element)) return;
  restingPlaces.delete(element);
  // Scripts move things at each frame or on a timer. A CSS animation may not have begun by its first frame.
  await Promise.all([nextFrame(), new Promise((resolve) => setTimeout(resolve, FRAME_MS))]);
  if (isAnimated(element)) await nextFrame();
  if (placeOf(element) !== place) throw new NotYet("it was still moving");
  restingPlaces.set(element, place);
}

/** @param {Element} element */
function placeOf(element) {
  const { x, y, width, height } = element.getBoundingClientRect();
  return [x, y, width, height].join();
}

/** @param {Element} element */
function isAnimated(element) {
  for (let /** @type {Element | null} */ node = element; node; node = parentOf(node)) {
    if (node.getAnimations().some((animation) => animation.playState === "running")) return true;
  }
  return false;
}

function nextFrame() {
  return new Promise((resolve) => {
    requestAnimationFrame(resolve);
    // Chromium draws no frames for an iframe that is out of sight.
    setTimeout(resolve, 250);
  });
}

/** Lets the page run what its event handlers have put off with a zero timeout. */
export function nextTask() {
  return new Promise((resolve) => setTimeout(resolve));
}

/** jquery-mask moves the caret 10 ms after each input, which would misplace a key that came sooner. */
export function waitForMask() {
  return new Promise((resolve) => setTimeout(resolve, MASK_DELAY_MS));
}
