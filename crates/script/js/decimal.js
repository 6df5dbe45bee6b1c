// @ts-check
// Exact decimal numbers.
(function (/** @type {Host} */ host, /** @type {Use} */ use) {
  'use strict';

  class Decimal {
    #digits;

    /** @param {string} digits */
    constructor(digits) {
      this.#digits = digits;
    }
    /** @param {unknown} other */
    plus(other) {
      return new Decimal(host.plus(this.#digits, String(other)));
    }
    /** @param {unknown} other */
    minus(other) {
      return new Decimal(host.minus(this.#digits, String(other)));
    }
    /** @param {unknown} other */
    times(other) {
      return new Decimal(host.times(this.#digits, String(other)));
    }
    /** @param {unknown} other */
    div(other) {
      return new Decimal(host.div(this.#digits, String(other)));
    }
    round(places = 0, mode = 'half-up') {
      return new Decimal(host.round(this.#digits, places, mode));
    }
    abs() {
      return new Decimal(this.#digits.replace('-', ''));
    }
    /** @param {unknown} other */
    cmp(other) {
      return host.cmp(this.#digits, String(other));
    }
    /** @param {unknown} other */
    eq(other) {
      return this.cmp(other) === 0;
    }
    toNumber() {
      return Number(this.#digits);
    }
    toString() {
      return this.#digits;
    }
    /** @param {unknown[]} args */
    toLocaleString(...args) {
      return use('locale').Number.toLocaleString(this, ...args);
    }
    toJSON() {
      return JSON.rawJSON(this.#digits);
    }
    /** An operator would join texts or round, and either would be silently wrong. */
    valueOf() {
      throw new TypeError('operators do not work on a decimal: use plus(), cmp(), toNumber() or toString()');
    }
  }

  /**
   * @param {unknown} value
   * @param {unknown} [locale]
   */
  function decimal(value, locale) {
    // `list.map(decimal)` passes an index here.
    const isLocal = locale !== undefined && typeof locale !== 'number';
    return new Decimal(host.decimal(isLocal ? use('formats').plainDigits(value, locale) : String(value)));
  }

  /** @param {Iterable<unknown>} values */
  decimal.sum = (values) => {
    let total = '0';
    for (const value of values) total = host.plus(total, String(value));
    return new Decimal(total);
  };

  // The class is exported so that it gets frozen.
  return { decimal, Decimal };
});
