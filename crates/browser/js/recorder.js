// Reports what a person does as `browser` actions, and lets a person point at an element.

import { CLICKABLES, FIELDS, describeCandidate, suggestSelector } from "./suggestions.js";
import { fieldKind, isTickable, valueOf } from "./values.js";
import { WIDGET_PARTS, findControl, findWidgetFace, isCalendar } from "./widgets.js";

const RECORDED_KEYS = ["Enter", "Escape"];
const MOUSE_EVENTS = ["pointerdown", "mousedown", "pointerup", "mouseup", "click"];

/** @type {AbortController | undefined} */
let picking;

/** @param {Event} event */
function getTarget(event) {
  return /** @type {Element} */ (event.composedPath()[0]);
}

/** @param {(action: string) => void} send */
export function startRecording(send) {
  /** @type {WeakMap<Element, string>} */
  const selectors = new WeakMap();
  /** @type {Map<Element, string>} */
  const widgetValues = new Map();
  // A page may show a password by making its field a text field.
  const passwords = new WeakSet();
  let isAfterEnter = false;
  let reportTimer = 0;

  /** @type {(action: string, element: Element, value?: unknown) => void} */
  const report = (action, element, value) => send(JSON.stringify({ action, selector: getSelector(element), value }));
  // Taken when an element is first touched, since the page may then change it.
  const getSelector = (/** @type {Element} */ element) => {
    const selector = selectors.get(element) ?? suggestSelector(element);
    selectors.set(element, selector);
    return selector;
  };
  /** @type {(type: string, listener: (target: Element, event: Event) => void) => void} */
  const on = (type, listener) =>
    addEventListener(type, (event) => event.isTrusted && getTarget(event) instanceof Element && listener(getTarget(event), event), true);
  const readWidget = (/** @type {Element} */ control) => valueOf(isCalendar(control) ? (findWidgetFace(control) ?? control) : control);
  // jQuery's events do not reach this world, so widgets are compared before and after the input.
  const watchWidgets = () => {
    for (const control of document.querySelectorAll("select, input.flatpickr-input")) {
      if (isCalendar(control) || findWidgetFace(control)) widgetValues.set(control, JSON.stringify(readWidget(control)));
    }
  };
  const reportWidgets = () => {
    for (const [control, before] of widgetValues) {
      const value = readWidget(control);
      if (control.isConnected && JSON.stringify(value) !== before) report(isCalendar(control) ? "fill" : "select", control, value);
    }
    widgetValues.clear();
  };
  const isInWidget = (/** @type {Element} */ target) => target.closest(WIDGET_PARTS) !== null || isCalendar(findControl(target));

  for (const type of ["pointerdown", "keydown"]) {
    on(type, (target) => {
      // An earlier input's timer would discard the values that are saved here.
      clearTimeout(reportTimer);
      reportWidgets();
      if (isInWidget(target)) watchWidgets();
      document.querySelectorAll("[type=password]").forEach((field) => passwords.add(field));
    });
  }
  for (const type of ["click", "pointerup", "keyup"]) {
    on(type, () => {
      clearTimeout(reportTimer);
      reportTimer = setTimeout(reportWidgets, 50);
    });
  }
  on("pointerdown", (target) => {
    const element = target.closest(CLICKABLES) ?? target;
    isAfterEnter = false;
    selectors.delete(element);
    if (!isInWidget(target)) getSelector(element);
  });
  on("keydown", (target, event) => {
    const { key } = /** @type {KeyboardEvent} */ (event);
    const isText = key === "Enter" && ["lines", "rich"].includes(fieldKind(target) ?? "");
    isAfterEnter = key === "Enter" && !target.matches(CLICKABLES);
    if (RECORDED_KEYS.includes(key) && !isText && !isInWidget(target) && (isAfterEnter || key !== "Enter")) {
      send(JSON.stringify({ action: "press", value: key }));
    }
  });
  on("click", (target, event) => {
    const element = target.closest(CLICKABLES) ?? target;
    const isField = element.matches(FIELDS) && !element.matches(CLICKABLES);
    const clickCount = /** @type {MouseEvent} */ (event).detail;
    // Enter in a field makes the browser click its form's button.
    if (isField || element.closest("label")?.control || isInWidget(target) || (isAfterEnter && clickCount === 0)) return;
    if (!element.matches("html, body, option")) report(clickCount === 2 ? "double_click" : "click", element);
  });
  on("input", (target) => {
    if (!fieldKind(target) || isInWidget(target)) return;
    const isPassword = passwords.has(target) || target.matches("[type=password], [autocomplete$=password], [autocomplete=one-time-code]");
    if (isPassword) report("password", target);
    else report("fill", target, valueOf(target));
  });
  addEventListener("change", (event) => {
    const target = getTarget(event);
    // A styled list changes its <select> by script.
    if (!(event.isTrusted || target.matches("select")) || widgetValues.has(target) || findWidgetFace(target)) return;
    if (isTickable(target)) report(valueOf(target) ? "check" : "uncheck", target);
    else if (target instanceof HTMLSelectElement) report("select", target, valueOf(target));
    else if (target instanceof HTMLInputElement && target.files) report("upload", target, [...target.files].map((file) => file.name));
  }, true);
}

/** Waits for a click, which the page does not get. */
export function pickElement() {
  const { signal } = (picking = new AbortController());
  return new Promise((resolve) => {
    const swallow = (/** @type {Event} */ event) => {
      event.preventDefault();
      event.stopImmediatePropagation();
      const target = getTarget(event);
      if (event.type === "click") resolve(describeCandidate(findControl(target.closest(CLICKABLES) ?? target)));
    };
    for (const type of MOUSE_EVENTS) addEventListener(type, swallow, { capture: true, signal });
  });
}

export function stopPicking() {
  picking?.abort();
}
