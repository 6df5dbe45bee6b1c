// Keeps the parts marked `data-live` current. Its value is the time between looks, in milliseconds, and
// `data-from` is where to look if that is not the page itself.

import { drawArrows } from './arrows.js';
import { element } from './page.js';

/** While the tab is hidden or the server is away. */
const SLOW_PACE = 2000;
const language = document.documentElement.lang;
const locale = navigator.languages.find((tag) => tag.startsWith(language)) ?? language;
const DATE = new Intl.DateTimeFormat(locale, { dateStyle: 'medium', timeStyle: 'medium' });
const CLOCK = new Intl.DateTimeFormat(locale, { timeStyle: 'medium' });

/** @param {Document} page */
function showLocalTimes(page) {
  for (const time of page.querySelectorAll('time')) {
    const moment = new Date(time.dateTime);
    time.title = DATE.format(moment);
    time.textContent = time.closest('.timeline') ? CLOCK.format(moment) : time.title;
  }
}

/**
 * Changes only what differs, which keeps the focus, the selection, scroll positions and opened details.
 * @param {ChildNode} old
 * @param {ChildNode} fresh
 */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element) || old.tagName !== fresh.tagName) {
    return old.replaceWith(fresh);
  }
  for (const name of old.getAttributeNames()) {
    if (name !== 'open' && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  if (old.querySelector(':scope > [data-keyed]')) return updateKeyed(old, fresh);
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  before.forEach((node, at) => (at < after.length ? update(node, after[at]) : node.remove()));
  old.append(...after.slice(before.length));
}

/**
 * Matches children by id, so that what was typed for one question never ends up in the form of another.
 * @param {Element} old
 * @param {Element} fresh
 */
function updateKeyed(old, fresh) {
  const after = [...fresh.children];
  const keptIds = new Set(after.filter((child) => child.matches('[data-keyed]')).map((child) => child.id));
  for (const child of [...old.children]) if (!keptIds.has(child.id)) child.remove();
  const kept = new Map([...old.children].map((child) => [child.id, child]));
  // A new form goes last, so that no button moves under the pointer.
  old.append(...after.filter((child) => !kept.has(child.id)));
}

/** @param {HTMLElement[]} parts Those that come from one place. */
async function look(parts) {
  const answer = await fetch(parts[0].dataset.from ?? location.href, { headers: { accept: 'text/html' } });
  if (answer.redirected) return location.reload();
  if (!answer.ok) throw new Error(answer.statusText);
  const page = new DOMParser().parseFromString(await answer.text(), 'text/html');
  // A request in flight ends with a new page, which would drop anything typed into a form that appeared meanwhile.
  if (document.querySelector('[aria-busy]')) return;
  showLocalTimes(page);
  // Rows that moved would give their ticks, or a typed output, to other items.
  const hasInput = (/** @type {Element} */ part) => part.querySelector('[name=item]:checked, [name=output]:not(:placeholder-shown)');
  for (const part of parts.filter((part) => !hasInput(part))) update(part, page.getElementById(part.id) ?? part);
  drawArrows();
}

/** @param {HTMLElement[]} parts */
async function keepCurrent(parts) {
  const offline = element('#offline', HTMLElement);
  const status = () => document.querySelector('h1 [data-status]')?.getAttribute('data-status');
  let seen = status();
  while (parts[0].dataset.live) {
    const pace = offline.hidden && !document.hidden ? Number(parts[0].dataset.live) : SLOW_PACE;
    // A long rest ends with a change of the run's status, or this part would contradict the heading.
    let left = pace;
    do await new Promise((wake) => setTimeout(wake, Math.min(left, SLOW_PACE)));
    while ((left -= SLOW_PACE) > 0 && status() === seen);
    seen = status();
    if (!document.hidden) offline.hidden = await look(parts).then(() => true, () => false);
  }
}

showLocalTimes(document);
const liveParts = [...document.querySelectorAll('[data-live]')].filter((part) => part instanceof HTMLElement);
Map.groupBy(liveParts, (part) => part.dataset.from).forEach(keepCurrent);
