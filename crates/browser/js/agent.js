// What the driver can ask of a frame. It runs in an isolated world, which the page's scripts cannot see or alter.

import { coverElements, listTexts, outlinePage, uncoverElements } from "./evidence.js";
import { arm, disarm, listen } from "./guard.js";
import { pickElement, startRecording, stopPicking } from "./recorder.js";
import { enterFrame, evaluate, match } from "./selectors.js";
import { describeCandidate, findNearest } from "./suggestions.js";
import { describe } from "./text.js";
import { readTable } from "./tables.js";
import { NotYet, blockedBy, elementAt, faceOf, isArriving, isDisabled, isVisible, nextTask } from "./usable.js";
import { pointOn, requireRest, scrollTo, waitForMask } from "./usable.js";
import { announceChange, fieldKind, isTickable, pickOptions, selectContent, valueOf } from "./values.js";
import { findControl, findWidgetFace, focusWidgetSearch, isCalendar, listMissingOptions } from "./widgets.js";
import { closeWidget, isWidgetOpen, requireWidgetOption } from "./widgets.js";

/**
 * @typedef {import("./usable.js").Point} Point
 * @typedef {import("./selectors.js").Part} Part
 * @typedef {object} Request
 * @property {Part[]} parts
 * @property {number[]} [starts] Where a chain enters this frame.
 * @property {keyof typeof purposes} purpose
 * @property {number} slot Where to hold the element for later calls.
 * @property {boolean} recenter Scroll even if this frame shows the element, because a frame around it does not.
 * @property {number | null} until The step's deadline, in milliseconds since the epoch.
 */

/** @type {Element[]} */
const held = [];

/**
 * Each readies an element for one kind of action, or throws what is in the way.
 * @satisfies {Record<string, (element: Element, until: number) => object | Promise<object>>}
 */
const purposes = {
  see: () => ({}),
  extract: () => ({}),
  read: (element) => ({ value: valueOf(isCalendar(element) ? faceOf(element) : element), field: fieldKind(element) }),
  table(element) {
    const table = element instanceof HTMLTableElement ? element : element.querySelector("table");
    if (!table) throw new NotYet(`it was ${describe(element)}, with no table in it`);
    return { value: readTable(table) };
  },
  async capture(element) {
    if (element instanceof HTMLImageElement && !element.complete) throw new NotYet("it was still loading");
    const { point } = await aimAt(element);
    const { x, y, width, height } = element.getBoundingClientRect();
    // Relative to the point, which the driver carries out of the frames.
    return { point, value: [x - point.x, y - point.y, width, height] };
  },
  hover: aimAt,
  click: readyClick,
  async tick(element, until) {
    requireKind(element, isTickable(element), "a checkbox or radio button");
    return { ...(await readyClick(element, until)), value: valueOf(element) };
  },
  focus(element, until) {
    requireEnabled(element);
    takeFocus(element, until);
    return {};
  },
  press(_, until) {
    arm(null, until);
    return {};
  },
  async fill(element, until) {
    if (isCalendar(element)) {
      requireEnabled(element);
      return { point: pointOn(faceOf(element)), field: "calendar" };
    }
    const field = fieldKind(element);
    requireKind(element, field !== null, "a text field");
    requireEnabled(element);
    const point = pointOn(element);
    takeFocus(element, until);
    // Masks move the caret, and some fields become writable, just after they get the focus.
    await nextTask();
    if (element.hasAttribute("readonly")) throw new NotYet("it was read-only");
    selectContent(element);
    arm(element, until);
    return { point, field: fieldKind(element) };
  },
  select(element) {
    requireKind(element, element instanceof HTMLSelectElement, "a <select>");
    requireEnabled(element);
    return { point: pointOn(faceOf(element)), value: findWidgetFace(element) !== null };
  },
  upload(element) {
    // Anything else is clicked, to open a file chooser.
    const submits = element.closest("input:not([type=file], [type=button]), form button:not([type=button]), select, textarea");
    requireKind(element, !submits, "an <input type=file>, or a button that opens a file chooser");
    requireEnabled(element);
    return { value: element.matches("input[type=file]") ? element.hasAttribute("multiple") : null };
  },
};

/** @param {Element} element */
async function aimAt(element) {
  const face = faceOf(element);
  pointOn(face);
  await requireRest(face);
  return { point: pointOn(face), opaque: face.matches("iframe, frame, embed, object") };
}

/**
 * @param {Element} element
 * @param {number} until
 */
async function readyClick(element, until) {
  const aim = await aimAt(element);
  requireEnabled(element);
  arm(faceOf(element), until);
  return aim;
}

/** @param {Element} element */
function requireEnabled(element) {
  if (isDisabled(element)) throw new NotYet("it was disabled");
}

/**
 * @param {Element} element
 * @param {boolean} fits
 * @param {string} kind
 */
function requireKind(element, fits, kind) {
  if (!fits) throw new TypeError(`it is ${describe(element)}, not ${kind}`);
}

/** @param {number | null} until */
function requireTime(until) {
  if (Date.now() > (until ?? Infinity)) throw new NotYet("the page was too busy to answer");
}

/**
 * @param {Element} element
 * @param {number} until
 */
function takeFocus(element, until) {
  requireTime(until);
  /** @type {HTMLElement} */ (element).focus();
  if (!element.matches(":focus-within")) throw new NotYet("it did not take the focus");
}

/**
 * The elements that a request could mean, and those of them that count.
 * @param {Request} request
 */
function candidates({ parts, starts = [0], purpose }) {
  if (purpose === "press") {
    let focused = document.activeElement;
    while (focused?.shadowRoot?.activeElement) focused = focused.shadowRoot.activeElement;
    const isInnermost = !focused?.matches("iframe, frame");
    const elements = isInnermost && (window === top || document.hasFocus()) ? [document.documentElement] : [];
    return { elements, exact: true, usable: elements };
  }
  if (isArriving()) throw new NotYet("the page was still loading");
  const { elements: matches, exact } = match(parts, starts);
  const elements = ["fill", "select", "read"].includes(purpose) ? [...new Set(matches.map(findControl))] : matches;
  const visible = elements.filter((element) => isVisible(faceOf(element)));
  return { elements, exact, usable: purpose === "upload" && !visible.length ? elements : visible };
}

const commands = {
  /** @param {Request} request */
  count(request) {
    const { elements, exact, usable } = candidates(request);
    return { total: elements.length, usable: usable.length, exact };
  },

  /** @param {Request} request */
  async find(request) {
    requireTime(request.until);
    const found = candidates(request);
    const [element, rival] = found.usable;
    if (!element || (rival && !["see", "extract"].includes(request.purpose))) {
      return { match_counts: { total: found.elements.length, usable: found.usable.length, exact: found.exact } };
    }
    held.length = request.slot;
    held.push(element);
    if (request.recenter) scrollTo(faceOf(element), "center");
    return { ready: await purposes[request.purpose](element, request.until ?? Infinity) };
  },

  /**
   * Carries a point out of a child frame into this one. Without a point, only checks that the child shows.
   * @param {HTMLElement} owner
   * @param {Point | null} inner
   */
  async leaveFrame(owner, inner) {
    if (!isVisible(owner)) throw new NotYet("its frame was hidden");
    if (!inner) return null;
    await requireRest(owner);
    const [box, style] = [owner.getBoundingClientRect(), getComputedStyle(owner)];
    const x = box.x + ((owner.clientLeft + parseFloat(style.paddingLeft) + inner.x) * box.width) / owner.offsetWidth;
    const y = box.y + ((owner.clientTop + parseFloat(style.paddingTop) + inner.y) * box.height) / owner.offsetHeight;
    const hit = elementAt({ x, y });
    if (hit !== owner) throw blockedBy(hit);
    return { x, y };
  },

  /**
   * Sets a list or a picker, whose own pop-ups take no input from outside. Says whether the page left it so.
   * @param {number} slot
   * @param {string[]} values
   * @param {number | null} until
   */
  async pick(slot, values, until) {
    requireTime(until);
    const element = held[slot];
    if (!element.isConnected) throw new NotYet("it was replaced");
    if (element instanceof HTMLSelectElement) pickOptions(element, values);
    else if (element instanceof HTMLInputElement) element.value = values[0];
    const picked = String(valueOf(element));
    announceChange(element);
    await nextTask();
    return !element.isConnected || String(valueOf(element)) === picked;
  },

  /** @param {number} slot */
  async conclude(slot) {
    const outcome = disarm();
    await nextTask();
    return { outcome, value: commands.value(slot) };
  },

  /**
   * Goes on to the next field in the same call, if this one holds exactly its text.
   * @param {number} slot
   * @param {string} text
   * @param {Request | null} request
   * @returns {Promise<object>}
   */
  async concludeFill(slot, text, request) {
    const { outcome, value } = await commands.conclude(slot);
    const goesOn = request && outcome === "delivered" && value === text;
    return { outcome, value, next: goesOn ? (await commands.find(request).catch(() => null))?.ready : null };
  },

  /** @returns {unknown[]} */
  listValues: () => held.map((_, slot) => commands.value(slot)),

  /**
   * What a held field has in it, or null if the page has removed it.
   * @param {number} slot
   */
  value(slot) {
    const element = held[slot];
    return element?.isConnected && (fieldKind(element) || isTickable(element)) ? valueOf(element) : null;
  },

  /**
   * @param {Request} request
   * @param {{name: string, parts: Part[], attribute: string | null}[]} fields
   */
  extract(request, fields) {
    return candidates(request).usable.map((element) => fields.map((field) => readField(element, field)));
  },

  /**
   * The elements that match, or with none, those that come nearest.
   * @param {Request} request
   * @param {number} count
   */
  listCandidates(request, count) {
    const { usable } = candidates(request);
    const matches = usable.slice(0, count).map((element) => describeCandidate(element));
    return { matches, nearest: matches.length ? [] : findNearest(request.parts, request.purpose, count) };
  },

  /** @param {string[]} values */
  listMissingOptions: (values) => listMissingOptions(/** @type {HTMLSelectElement} */ (held[0]), values),
  isWidgetOpen: () => isWidgetOpen(held[0]),
  closeWidget: () => closeWidget(held[0]),

  coverElements,
  disarm,
  enterFrame,
  focusWidgetSearch,
  listTexts,
  nextTask,
  outlinePage,
  pickElement,
  requireWidgetOption,
  stopPicking,
  uncoverElements,
  waitForMask,
};

/**
 * @param {Element} record
 * @param {{name: string, parts: Part[], attribute: string | null}} field
 */
function readField(record, { name, parts, attribute }) {
  const { elements } = evaluate(parts, [record]);
  const visible = elements.filter((element) => isVisible(faceOf(element)));
  const [element, rival] = attribute && !visible.length ? elements : visible;
  if (rival) throw new TypeError(`several elements of one record match its field \`${name}\`; add \`>> nth=0\` for the first`);
  if (!element || fieldKind(element) === "password") return null;
  return attribute ? element.getAttribute(attribute) : valueOf(element);
}

/**
 * @param {keyof typeof commands} name
 * @param {unknown[]} args
 */
async function answer(name, ...args) {
  try {
    return { done: (await Reflect.apply(commands[name], null, args)) ?? null };
  } catch (error) {
    const { name, message } = /** @type {Error} */ (error);
    if (error instanceof NotYet) return { not_yet: message };
    return { never: name === "SyntaxError" ? "that is not a valid selector" : message };
  }
}

listen();
if ("retomaRecord" in globalThis) startRecording(Reflect.get(globalThis, "retomaRecord"));
Object.assign(globalThis, { retoma: { answer, held } });
