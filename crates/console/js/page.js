// What the other scripts share.

/**
 * An element that the page is known to have.
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 * @param {ParentNode} [within]
 * @returns {T}
 */
export function element(selector, kind, within = document) {
  const found = within.querySelector(selector);
  if (!(found instanceof kind)) throw new Error(`the page has no ${selector}`);
  return found;
}

/**
 * A message in the page's language.
 * @param {string} name That of a data attribute of the refusal dialog.
 */
export function getMessage(name) {
  return element('#refusal', HTMLDialogElement).dataset[name] ?? name;
}

/**
 * A form's fields, with the text of the flow that its page was made from.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} [button]
 */
export function getFields(form, button) {
  const fields = new URLSearchParams([...new FormData(form, button)].map(([name, value]) => [name, String(value)]));
  const base = document.querySelector('input#base');
  if (base instanceof HTMLInputElement && fields.has('operation')) fields.set('base', base.value);
  return fields;
}

/**
 * Throws the server's own words if it answers with a problem.
 * @param {string} url
 * @param {BodyInit} body
 * @param {Record<string, string>} [headers]
 */
export async function post(url, body, headers) {
  const answer = await fetch(url, { method: 'POST', body, headers }).catch(() => null);
  if (!answer) throw new Error(getMessage('offline'));
  if (answer.status === 401) throw new Error(getMessage('expired'));
  const kind = answer.headers.get('content-type') ?? '';
  if (answer.ok || (answer.status === 422 && kind.startsWith('text/html'))) return answer;
  // A proxy in front of a server that is down answers with a page.
  if (kind.startsWith('text/html')) throw new Error(getMessage('offline'));
  const { code, detail } = kind.includes('json') ? await answer.json() : { code: '', detail: await answer.text() };
  throw new Error(code ? `${getMessage(code)}\n\n${detail}` : detail);
}
