// @ts-check
// Freezes all that a script can reach from the global object or from a value of a built-in class.
(function (/** @type {unknown[]} */ prototypes, /** @type {{keepModules(): unknown[]}} */ prelude) {
  'use strict';

  // Their setters change the engine, which freezing would not prevent.
  for (const name of ['stackTraceLimit', 'prepareStackTrace']) Object.defineProperty(Error, name, { value: Reflect.get(Error, name) });

  const reached = new Set([globalThis, ...prototypes, ...prelude.keepModules()]);
  for (const object of reached) {
    if (Object(object) !== object) continue;
    reached.add(Object.getPrototypeOf(Object.freeze(object)));
    for (const key of Reflect.ownKeys(/** @type {object} */ (object))) {
      const { value, get, set } = Object.getOwnPropertyDescriptor(object, key) ?? {};
      reached.add(value).add(get).add(set);
    }
  }
});
