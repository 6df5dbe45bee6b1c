// Moving about in a picture that is larger than its window.

const canvas = document.querySelector('.canvas');

/** @param {Element} canvas */
function keepPlaceAcrossPages(canvas) {
  const kept = sessionStorage.getItem(location.pathname);
  const [left, top] = kept ? JSON.parse(kept) : [(canvas.scrollWidth - canvas.clientWidth) / 2, 0];
  canvas.scrollTo(left, top);
  // `scrollIntoView` would move the whole page too, away from the form.
  const open = canvas.querySelector('[aria-current], .step.bad:not(.group > :first-child)')?.getBoundingClientRect();
  const view = canvas.getBoundingClientRect();
  if (open && (open.top < view.top || open.bottom > view.bottom)) {
    canvas.scrollBy(0, open.top - view.top - view.height / 3);
  }
  addEventListener('pagehide', () => {
    sessionStorage.setItem(location.pathname, JSON.stringify([canvas.scrollLeft, canvas.scrollTop]));
  });
}

document.addEventListener('keydown', (event) => {
  const boxes = [...(canvas?.querySelectorAll('a') ?? [])];
  const at = boxes.findIndex((box) => box === event.target);
  const next = { ArrowUp: at - 1, ArrowDown: at + 1, Home: 0, End: boxes.length - 1 }[event.key];
  if (at >= 0 && next !== undefined) {
    event.preventDefault();
    boxes[next]?.focus();
  } else if (event.key === 'Escape' && !document.querySelector('dialog[open]')) {
    (boxes.find((box) => box.ariaCurrent) ?? boxes[0])?.focus();
  }
});

if (canvas) keepPlaceAcrossPages(canvas);
