// The text view: line numbers, and `check`'s findings at their lines as one types.

import { element, post } from './page.js';

const TYPING_PAUSE = 300;

/** @param {HTMLTextAreaElement} area */
function enhance(area) {
  const [lines, findings] = [element('#lines', HTMLElement), element('#findings', HTMLElement)];
  let timer = 0;

  function drawLines() {
    const texts = area.value.split('\n');
    while (lines.children.length > texts.length) lines.lastElementChild?.remove();
    texts.forEach((text, at) => {
      const line = lines.children[at] ?? lines.appendChild(document.createElement('div'));
      if (line.textContent !== text) line.textContent = text;
    });
    area.scrollTo(0, 0);
  }

  function markFindings() {
    for (const line of lines.querySelectorAll('[data-finding]')) line.removeAttribute('data-finding');
    for (const line of lines.querySelectorAll('[class]')) line.removeAttribute('class');
    for (const finding of findings.querySelectorAll('[data-line]')) {
      const line = lines.children[Number(finding.getAttribute('data-line')) - 1];
      if (!line || line.matches('.bad')) continue;
      line.className = finding.matches('.bad') ? 'bad' : 'warn';
      line.setAttribute('data-finding', element('span', HTMLElement, finding).textContent);
    }
  }

  async function check() {
    const text = area.value;
    const request = post(area.dataset.check ?? '', new URLSearchParams({ text }));
    const found = await request.then((answer) => answer.text(), () => '');
    if (text !== area.value) return;
    findings.innerHTML = found;
    markFindings();
  }

  /** @param {string} hash Such as `#L12`. */
  function goToLine(hash) {
    const at = Number(hash.slice(2)) - 1;
    if (!lines.children[at]) return;
    const start = area.value.split('\n', at).reduce((sum, line) => sum + line.length + 1, 0);
    area.setSelectionRange(start, start);
    area.focus({ preventScroll: true });
    lines.children[at].scrollIntoView({ block: 'nearest', inline: 'start' });
  }

  area.addEventListener('input', () => {
    drawLines();
    clearTimeout(timer);
    timer = setTimeout(check, TYPING_PAUSE);
  });
  area.addEventListener('keydown', (event) => {
    if (event.key !== 'Enter' || event.isComposing) return;
    const line = area.value.slice(0, area.selectionStart).split('\n').at(-1) ?? '';
    // Unlike setting the value, this can be undone.
    if (document.execCommand('insertText', false, `\n${line.match(/^ */)}`)) event.preventDefault();
  });
  findings.addEventListener('click', (event) => {
    if (!(event.target instanceof HTMLAnchorElement)) return;
    event.preventDefault();
    goToLine(event.target.hash);
  });
  drawLines();
  markFindings();
  goToLine(location.hash);
}

const area = document.getElementById('text');
if (area instanceof HTMLTextAreaElement) enhance(area);
