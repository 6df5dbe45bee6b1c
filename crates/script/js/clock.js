// @ts-check
// Makes `Date` show a virtual time.
(function (/** @type {() => number} */ readClock) {
  'use strict';

  Date.now = readClock;
  const VirtualDate = new Proxy(Date, {
    construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [readClock()], newTarget),
    apply: (target) => new target(readClock()).toString(),
  });
  Date.prototype.constructor = globalThis.Date = VirtualDate;
});
