// Input travels apart from the checks that precede it. The guard swallows what arrives late or at the wrong element.

import { isVisible, reaches } from "./usable.js";

/**
 * `slipped` is a button that was pressed and then moved away before the release.
 * @typedef {"none" | "delivered" | "swallowed" | "slipped"} Outcome
 * @typedef {{element: Element | null, until: number, outcome: Outcome}} Watch
 */

const GUARDED_EVENTS = ["pointerdown", "mousedown", "pointerup", "mouseup", "click", "keydown", "beforeinput"];

/** @type {Watch | null} */
let watch = null;

/** Called before the page's scripts, so as to hear events first, and again since `document.open` drops listeners. */
export function listen() {
  for (const type of GUARDED_EVENTS) addEventListener(type, judge, { capture: true });
}

/**
 * @param {Element | null} element Null allows any target.
 * @param {number} until
 */
export function arm(element, until) {
  listen();
  watch = { element, until, outcome: "none" };
}

export function disarm() {
  const outcome = watch?.outcome ?? "none";
  watch = null;
  return outcome;
}

/** @param {Event} event */
function judge(event) {
  if (!watch || !event.isTrusted) return;
  const { element, until } = watch;
  const [target] = event.composedPath();
  const onTarget = !element || (target instanceof Element && reaches(target, element));
  if (watch.outcome === "none") watch.outcome = onTarget && Date.now() <= until ? "delivered" : "swallowed";
  else if (watch.outcome === "delivered" && element && !onTarget && hasSlipped(element, event)) {
    watch.outcome = "slipped";
  }
  // A press may rightly open something under the mouse, but typing must never spill into another field.
  const spilled = !onTarget && !(event instanceof MouseEvent);
  if (watch.outcome !== "delivered" || spilled || Date.now() > until) {
    event.preventDefault();
    event.stopImmediatePropagation();
  }
}

/**
 * @param {Element} element
 * @param {Event} event
 */
function hasSlipped(element, event) {
  if (!(event instanceof PointerEvent) || event.type !== "pointerup") return false;
  const button = element.closest("button, a[href], input[type=submit], input[type=button]");
  if (!button || !isVisible(button)) return false;
  const { left, right, top, bottom } = button.getBoundingClientRect();
  return event.x < left || event.x > right || event.y < top || event.y > bottom;
}
