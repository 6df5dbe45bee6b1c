// @ts-check
// Large lists and maps, whose parts are fetched as a script reads them.
(function (/** @type {Host} */ host) {
  'use strict';

  /** A fetch of one part costs about as much as this many parts of a whole. */
  const PARTS_PER_FETCH = 16;
  const MIN_FETCH_COUNT = 8;
  /** Each of these needs the whole. */
  const OTHER_TRAPS = ['ownKeys', 'defineProperty', 'deleteProperty', 'preventExtensions', 'setPrototypeOf'];
  const reflect = /** @type {Record<string, (...args: any[]) => any>} */ (/** @type {unknown} */ (Reflect));

  /** @type {Map<unknown, () => object | undefined>} For each view that is not filled: what it has gained. */
  const additionListers = new Map();
  /** @type {Set<unknown>} */
  const allViews = new Set();

  /**
   * @param {number} entry
   * @param {string[]} path
   * @param {boolean} isList
   * @param {number} length
   */
  function create(entry, path, isList, length) {
    /** @type {any} It is empty until it is filled. */
    const target = isList ? [] : {};
    /** @type {Map<string, unknown>} The parts that have been fetched or set. */
    const parts = new Map();
    /** @type {Set<string>} */
    const setKeys = new Set();
    /** @type {unknown[]} */
    const pushed = [];
    /** @type {Record<string, (...args: any[]) => any>} */
    const traps = {};
    const view = new Proxy(target, traps);
    let fetchesLeft = MIN_FETCH_COUNT + length / PARTS_PER_FETCH;

    /** @param {string | symbol} key */
    const isPart = (key) => typeof key === 'string' && (isList ? /^(0|[1-9]\d*)$/.test(key) && +key < length : key !== '__proto__' && key.isWellFormed());
    /** @param {string} key */
    const mayHaveChanged = (key) => setKeys.has(key) || (typeof parts.get(key) === 'object' && parts.get(key) !== null);

    function fill() {
      const omitted = isList ? [] : [...parts.keys()].filter((key) => allViews.has(parts.get(key)) && !setKeys.has(key));
      const whole = /** @type {any} */ (host.fetch(entry, path, omitted, () => undefined));
      for (const [key, part] of parts) if (mayHaveChanged(key)) whole[key] = part;
      if (isList) for (const items of [whole, pushed]) for (let index = 0; index < items.length; index++) target.push(items[index]);
      else if (Object.hasOwn(whole, '__proto__')) Object.defineProperties(target, Object.getOwnPropertyDescriptors(whole));
      else Object.assign(target, whole);
      for (const trap in traps) delete traps[trap];
      additionListers.delete(view);
    }

    /**
     * Returns false if it has filled the view instead.
     * @param {string | symbol} key
     * @returns {key is string}
     */
    function load(key) {
      if (!isPart(key) || (!parts.has(String(key)) && fetchesLeft-- <= 0)) return (fill(), false);
      const [name, inner] = [String(key), [...path, String(key)]];
      if (!parts.has(name)) parts.set(name, host.fetch(entry, inner, undefined, (_, ...shape) => create(entry, inner, ...shape)));
      return true;
    }
    /** @param {string} key */
    const hasOwn = (key) => parts.get(key) !== undefined || setKeys.has(key);

    /**
     * @this {unknown[]}
     * @param {unknown[]} items
     */
    function push(...items) {
      return this === view && additionListers.has(view) ? length + pushed.push(...items) : pushed.push.apply(this, items);
    }

    for (const trap of [...OTHER_TRAPS, 'set']) traps[trap] = (...args) => (fill(), reflect[trap](...args));
    traps.get = (_, key) => {
      if (isList && key === 'length') return length + pushed.length;
      if (isList && key === 'push') return push;
      if (isList && key === 'at') return target.at;
      return load(key) && hasOwn(key) ? parts.get(key) : target[key];
    };
    traps.has = (_, key) => (load(key) && hasOwn(key)) || key in target;
    traps.getOwnPropertyDescriptor = (_, key) =>
      load(key) && hasOwn(key)
        ? { value: parts.get(key), writable: true, enumerable: true, configurable: true }
        : Reflect.getOwnPropertyDescriptor(target, key);
    if (!isList) {
      traps.set = (_, key, value, receiver) => {
        if (!isPart(key) || receiver !== view) return (fill(), Reflect.set(target, key, value, receiver));
        // A new key goes last, even if it was looked for before others were set.
        if (!hasOwn(key)) parts.delete(key);
        parts.set(key, value);
        setKeys.add(key);
        return true;
      };
    }

    additionListers.set(view, () => {
      const changed = [...parts].filter(([key]) => mayHaveChanged(key));
      if (isList) return changed.length === 0 ? pushed : undefined;
      // JSON leaves such a value out, which removes its key.
      return changed.some(([, part]) => part === undefined || typeof part === 'function') ? undefined : Object.fromEntries(changed);
    });
    allViews.add(view);
    return view;
  }

  return {
    create,
    /** @param {unknown} view */
    listAdditions: (view) => additionListers.get(view)?.(),
  };
});
