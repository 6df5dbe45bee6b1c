// @ts-check
// The globals of a script. This runs once for each worker. What it leaves is copied before most steps: keep it small.
(function (/** @type {Host} */ host) {
  'use strict';

  // What outlives a script, and what it may be handed, must be frozen: `freeze.js` cannot reach into this closure.
  Object.values(host).forEach(Object.freeze);

  /** @returns {Record<string, any>} */
  const createRecord = () => Object.create(null);

  // All that one script leaves here. `copies` are the variables that it has read or set, and `views` the large ones as they were read.
  let [globals, copies, views, modules] = [createRecord(), createRecord(), createRecord(), createRecord()];
  function clearScope() {
    globals = createRecord();
    copies = createRecord();
    views = createRecord();
    modules = Object.create(keptModules);
  }

  /** In a frozen heap, the modules that have no state stay loaded. Returns their exports, which must be frozen too. */
  const keepModules = () => ['codes', 'decimal', 'formats', 'locale'].map((name) => (keptModules[name] = use(name)));
  const keptModules = createRecord();

  /**
   * Defines a global that costs nothing until a script reads it.
   * @param {string} name
   * @param {(name: string) => unknown} load
   */
  function defineGlobal(name, load) {
    Object.defineProperty(globalThis, name, {
      get: () => (name in globals ? globals[name] : (globals[name] = load(name))),
      set(value) {
        globals[name] = value;
      },
      configurable: true,
    });
  }

  /** @type {CreateView} */
  const createView = (entry, isList, length) => use('views').create(entry, [], isList, length);

  /** @param {string} name */
  function variable(name) {
    if (!(name in copies)) copies[name] = host.read(true, name, (...shape) => (views[name] = createView(...shape)));
    return copies[name];
  }

  /** @param {unknown} value */
  const text = (value) => String(value).toWellFormed();

  /**
   * A variable's name without its optional braces.
   * @param {unknown} name
   */
  function bare(name) {
    const given = text(name);
    return given[0] === '{' && given.endsWith('}') ? given.slice(1, -1) : given;
  }

  /** @param {unknown} value */
  function show(value) {
    if (typeof value !== 'object' || value instanceof Error) return text(value);
    try {
      return text(JSON.stringify(value instanceof Map || value instanceof Set ? [...value] : value));
    } catch {
      return Object.prototype.toString.call(value);
    }
  }

  /** @param {unknown[]} values */
  const log = (...values) => host.log(values.map(show).join(' '));

  Object.assign(globalThis, {
    bm: {
      /**
       * @param {unknown} name
       * @param {unknown} fallback
       */
      get(name, fallback) {
        const value = variable(bare(name));
        return value === undefined ? fallback : value;
      },
      /**
       * @param {unknown} label
       * @param {unknown} changes
       */
      done(label, changes) {
        if (typeof label === 'object' && changes === undefined) [label, changes] = [undefined, label];
        if (label !== undefined && label !== null) host.label(text(label));
        if (typeof (changes ??= {}) !== 'object' || Array.isArray(changes)) {
          throw new TypeError("bm.done takes its variables as { '{name}': value }");
        }
        for (const [key, value] of Object.entries(/** @type {object} */ (changes))) {
          const name = bare(key);
          const additions = name in views && views[name] === value && use('views').listAdditions(value);
          if (additions) host.add(name, additions);
          else host.set(name, value);
          copies[name] = value ?? null;
        }
      },
      bmLog: log,
    },
    console: { log, info: log, warn: log, error: log, debug: log },
    /** @param {unknown} id */
    goto(id) {
      if (typeof id !== 'string' && typeof id !== 'number') throw new TypeError('goto needs the id of a step');
      host.goto(text(id));
    },
    /** @param {unknown} reason */
    terminate: (reason) => host.terminate(reason === undefined || reason === null ? undefined : show(reason)),
  });

  /** @param {string} name */
  const read = (name) => host.read(false, name, createView);
  for (const name of ['message', 'input', 'secrets', 'error', 'index', 'attempt', 'response', 'request']) {
    defineGlobal(name, read);
  }

  /** @param {unknown} name */
  function callback(name) {
    if (typeof name !== 'string' || !name.trim()) throw new TypeError('run.callback needs the name of a signal');
    const base = /** @type {{url: string, key: string} | undefined} */ (read('__callback'));
    if (!base) throw new Error('run.callback needs the address of a server; set RETOMA_URL');
    const signature = host.digest('sha256', base.key, name, 'hex').slice(0, 32);
    return `${base.url}/${signature}/${encodeURIComponent(name)}`;
  }
  defineGlobal('run', (name) => Object.defineProperty(read(name) ?? {}, 'callback', { value: Object.freeze(callback) }));
  defineGlobal('vars', () => {
    const vars = {};
    for (const name of host.varNames()) {
      /** @param {unknown} value */
      const set = (value) => {
        // Fails, harmlessly, on a frozen object.
        Reflect.defineProperty(vars, name, { value, writable: true });
        return value;
      };
      Object.defineProperty(vars, name, { get: () => set(variable(name)), set, enumerable: true, configurable: true });
    }
    return vars;
  });

  /**
   * Throws if `value` cannot be ordered against `other`.
   * @param {unknown} value
   * @param {unknown} other
   * @param {string} source
   */
  function requireOrderable(value, other, source) {
    if (value === undefined) throw `\`${source}\` has no value; if that is allowed, write \`(${source} ?? 0)\``;
    if (Number.isNaN(value)) throw `\`${source}\` is not a number`;
    if ((typeof other !== 'number' && typeof other !== 'bigint') || value === null) return;
    if (typeof value === 'object') throw `\`${source}\` is a list or a map, not a number`;
    if (typeof value === 'string' && !/^\s*[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?\s*$/i.test(value)) {
      throw `\`${source}\` is text that is not a number; read local text with parseNumber(text, 'pt-BR')`;
    }
  }

  /**
   * What the compiler makes of an ordering in a plain condition.
   * @type {(left: any, operator: string, right: any, leftSource: string, rightSource: string) => boolean}
   */
  const order = (left, operator, right, leftSource, rightSource) => {
    requireOrderable(left, right, leftSource);
    requireOrderable(right, left, rightSource);
    return operator === '<' ? left < right : operator === '>' ? left > right : operator === '<=' ? left <= right : left >= right;
  };
  Object.defineProperty(globalThis, '__order', { value: order });

  // The built-in generator's state is in the copied heap, so it would give every step the same numbers.
  Math.random = host.random;

  /** @this {bigint} */
  function toJSON() {
    return JSON.rawJSON(String(this));
  }
  Object.defineProperty(BigInt.prototype, 'toJSON', { value: toJSON, writable: true, configurable: true });

  /** @type {Use} */
  const use = (name) => (modules[name] ??= host.module(name)(host, use));

  for (const [module, names] of /** @type {const} */ ([
    ['decimal', ['decimal']],
    ['formats', ['parseNumber', 'formatNumber', 'parseDate', 'formatDate']],
    ['codes', ['base64', 'md5', 'sha1', 'sha256', 'sha512', 'hmac', 'uuid', 'totp', 'raw']],
    ['codes', ['gzip', 'gunzip', 'escapeXml', 'parseXml', 'formatXml']],
    ['url', ['URL', 'URLSearchParams']],
  ])) {
    /** @param {string} name */
    const load = (name) => use(module)[name];
    for (const name of names) defineGlobal(name, load);
  }

  // QuickJS has these methods, but they ignore the locale.
  for (const [type, names] of /** @type {const} */ ([
    [Number, ['toLocaleString']],
    [BigInt, ['toLocaleString']],
    [Array, ['toLocaleString']],
    [Object.getPrototypeOf(Uint8Array), ['toLocaleString']],
    [Date, ['toLocaleString', 'toLocaleDateString', 'toLocaleTimeString']],
    [String, ['localeCompare', 'toLocaleLowerCase', 'toLocaleUpperCase']],
  ])) {
    for (const name of names) {
      /** @param {unknown[]} args */
      type.prototype[name] = function (...args) {
        return use('locale')[type.name][name](this, ...args);
      };
    }
  }

  return Object.assign(clearScope, { keepModules });
});
