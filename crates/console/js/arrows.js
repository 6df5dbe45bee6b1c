// Draws the picture's jumps. All arrows to one box share a rail beside the steps, so that many stay readable.

const RAIL_GAP = 9;
/** The gap beside the steps has room for this many. */
const RAILS = 4;
const BEND = 7;
const HEAD = 5;
/** How far below a box's top edge arrows come in. */
const ENTRY = 16;

/** @typedef {{ left: number, right: number, y: number }} End */
/** @typedef {{ from: End, to: End, source: string, target: string, isError: boolean }} Arrow */

/**
 * @param {Element} chip
 * @param {DOMRect} frame
 * @returns {Arrow[]}
 */
function arrowOf(chip, frame) {
  const target = document.getElementById(chip.getAttribute('data-goto') ?? '');
  if (!target) return [];
  const source = chip.closest('.step, .terminal') ?? chip;
  const [own, from, to] = [chip, source, target].map((box) => box.getBoundingClientRect());
  /** @type {(box: DOMRect, y: number) => End} */
  const end = (box, y) => ({ left: box.left - frame.left, right: box.right - frame.left, y: y - frame.top });
  const ends = { from: end(from, own.top + own.height / 2), to: end(to, to.top + ENTRY) };
  return [{ ...ends, source: source.id, target: target.id, isError: chip.matches('.error') }];
}

/**
 * @param {Arrow} arrow
 * @param {number} rail
 */
function pathOf({ from, to, source, target, isError }, rail) {
  const [start, tip] = [from, to].map((end) => (end.left > rail ? end.left : end.right));
  const [out, back] = [Math.sign(rail - start), Math.sign(tip - rail)];
  const down = Math.max(-BEND, Math.min(BEND, (to.y - from.y) / 2));
  const path = document.createElementNS('http://www.w3.org/2000/svg', 'path');
  path.setAttribute(
    'd',
    `M${start} ${from.y} H${rail - out * BEND} q${out * BEND} 0 ${out * BEND} ${down} V${to.y - down}
     q0 ${down} ${back * BEND} ${down} H${tip}
      m${-back * HEAD} ${-HEAD} l${back * HEAD} ${HEAD} l${-back * HEAD} ${HEAD}`,
  );
  path.classList.toggle('error', isError);
  Object.assign(path.dataset, { source, target });
  return path;
}

export function drawArrows() {
  const picture = document.querySelector('.picture');
  if (!picture) return;
  const frame = picture.getBoundingClientRect();
  const [track, detours] = [...picture.querySelectorAll('.track, .detours')]
    .map((part) => part.getBoundingClientRect());
  const edge =
    (detours && detours.left < track.right ? Math.max(track.right, detours.right) : track.right) - frame.left;
  const arrows = [...picture.querySelectorAll('[data-goto]')].flatMap((chip) => arrowOf(chip, frame));
  const bundles = [...Map.groupBy(arrows, (arrow) => arrow.target + arrow.isError).values()].map((members) => {
    const heights = members.flatMap(({ from, to }) => [from.y, to.y]);
    return { members, top: Math.min(...heights), bottom: Math.max(...heights) };
  });
  const takenDownTo = Array(RAILS).fill(0);
  const paths = bundles.sort((a, b) => a.top - b.top).flatMap(({ members, top, bottom }) => {
    const free = takenDownTo.findIndex((taken) => taken < top);
    const rail = free < 0 ? takenDownTo.indexOf(Math.min(...takenDownTo)) : free;
    takenDownTo[rail] = Math.max(takenDownTo[rail], bottom);
    return members.map((arrow) => pathOf(arrow, edge + RAIL_GAP * (rail + 1)));
  });
  picture.querySelector('.arrows')?.replaceChildren(...paths);
}

/** @param {Event} event */
function lightArrowsOfStep({ target }) {
  const step = target instanceof Element ? target.closest('.step')?.id : undefined;
  for (const path of document.querySelectorAll('path')) {
    path.classList.toggle('lit', path.dataset.source === step || path.dataset.target === step);
  }
}

document.addEventListener('pointerover', lightArrowsOfStep);
document.addEventListener('focusin', lightArrowsOfStep);
addEventListener('resize', drawArrows);
drawArrows();
