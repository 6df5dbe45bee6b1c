// @ts-check
// `URL` and `URLSearchParams`, as the URL standard defines them.
(function (/** @type {Host} */ host) {
  'use strict';

  /** @param {unknown} value */
  const toText = (value) => String(value).toWellFormed();

  /** @type {(params: URLSearchParams, onChange: (query: string) => void) => void} */
  let attach;
  /** @type {(params: URLSearchParams, query: string) => void} */
  let reset;

  class URLSearchParams {
    /** @type {string[][]} */
    #pairs = [];
    /** @type {((query: string) => void) | undefined} */
    #onChange;

    static {
      attach = (params, onChange) => (params.#onChange = onChange);
      reset = (params, query) => (params.#pairs = host.parseForm(query.replace(/^\?/, '')));
    }

    /** @param {any} init */
    constructor(init = '') {
      if (typeof init !== 'object' || init === null) {
        reset(this, toText(init));
        return;
      }
      for (const pair of init[Symbol.iterator] ? init : Object.entries(init)) {
        const items = [...pair];
        if (items.length !== 2) throw new TypeError('each pair of a URLSearchParams must have a name and a value');
        this.#pairs.push(items.map(toText));
      }
    }

    /** @param {string[][]} pairs */
    #update(pairs) {
      this.#pairs = pairs;
      this.#onChange?.(this.toString());
    }

    /** @type {(name: unknown, value: unknown) => (pair: string[]) => boolean} */
    #matches = (name, value) => (pair) => pair[0] === toText(name) && (value === undefined || pair[1] === toText(value));

    get size() {
      return this.#pairs.length;
    }
    /** @type {(name: unknown, value: unknown) => void} */
    append(name, value) {
      this.#pairs.push([toText(name), toText(value)]);
      this.#update(this.#pairs);
    }
    /** @type {(name: unknown, value?: unknown) => void} */
    delete(name, value) {
      const isMatch = this.#matches(name, value);
      this.#update(this.#pairs.filter((pair) => !isMatch(pair)));
    }
    /** @param {unknown} name */
    get(name) {
      return this.getAll(name)[0] ?? null;
    }
    /** @param {unknown} name */
    getAll(name) {
      return this.#pairs.filter(this.#matches(name, undefined)).map(([, value]) => value);
    }
    /** @type {(name: unknown, value?: unknown) => boolean} */
    has(name, value) {
      return this.#pairs.some(this.#matches(name, value));
    }
    /** @type {(name: unknown, value: unknown) => void} */
    set(name, value) {
      const isMatch = this.#matches(name, undefined);
      const first = this.#pairs.findIndex(isMatch);
      const others = this.#pairs.filter((pair) => !isMatch(pair));
      this.#update(others.toSpliced(first < 0 ? others.length : first, 0, [toText(name), toText(value)]));
    }
    sort() {
      this.#update(this.#pairs.toSorted(([a], [b]) => Number(a > b) - Number(a < b)));
    }
    /** @type {(visit: (value: string, name: string, params: URLSearchParams) => void, receiver?: unknown) => void} */
    forEach(visit, receiver) {
      for (const [name, value] of this.#pairs) visit.call(receiver, value, name, this);
    }
    entries() {
      return this.#pairs.map((pair) => [...pair]).values();
    }
    keys() {
      return this.#pairs.map(([name]) => name).values();
    }
    values() {
      return this.#pairs.map(([, value]) => value).values();
    }
    [Symbol.iterator]() {
      return this.entries();
    }
    toString() {
      return this.#pairs.map((pair) => pair.map((part) => host.encodeForm(part)).join('=')).join('&');
    }
    /** Not in the standard. Without it, a placeholder would give an empty map. */
    toJSON() {
      return this.toString();
    }
  }

  /** @type {(text: unknown, base: unknown) => string | undefined} */
  const parse = (text, base) => host.parseUrl(toText(text), base === undefined ? undefined : toText(base));

  class URL {
    #href = '';
    #params = new URLSearchParams();

    /**
     * @param {unknown} text
     * @param {unknown} [base]
     */
    constructor(text, base) {
      this.#assign(parse(text, base));
      attach(this.#params, (query) => (this.#href = host.setUrlPart(this.#href, 'search', query)));
    }

    /** @type {(text: unknown, base?: unknown) => boolean} */
    static canParse = (text, base) => parse(text, base) !== undefined;
    /** @type {(text: unknown, base?: unknown) => URL | null} */
    static parse = (text, base) => (URL.canParse(text, base) ? new URL(text, base) : null);

    static {
      const names = ['origin', 'protocol', 'username', 'password', 'host', 'hostname', 'port', 'pathname', 'search', 'hash'];
      for (const name of names) {
        Object.defineProperty(URL.prototype, name, {
          /** @this {URL} */
          get() {
            return host.getUrlPart(this.#href, name);
          },
          /** @this {URL} */
          set(value) {
            this.#assign(host.setUrlPart(this.#href, name, toText(value)));
          },
        });
      }
    }

    /** @param {string | undefined} href */
    #assign(href) {
      if (href === undefined) throw new TypeError('Invalid URL');
      this.#href = href;
      reset(this.#params, host.getUrlPart(href, 'search'));
    }

    get href() {
      return this.#href;
    }
    set href(text) {
      this.#assign(parse(text, undefined));
    }
    get searchParams() {
      return this.#params;
    }
    toString() {
      return this.#href;
    }
    toJSON() {
      return this.#href;
    }
  }

  return { URL, URLSearchParams };
});
