// @ts-check
// The standard methods that take a locale, by type. Each follows ECMA-402 or throws.
(function (/** @type {Host} */ host, /** @type {Use} */ use) {
  'use strict';

  /** @typedef {Record<string, any>} Options */

  const { localeOf, localDigits } = use('formats');

  /**
   * @param {unknown} tags
   * @returns {Locale}
   */
  const chosen = (tags) => localeOf((Array.isArray(tags) ? tags[0] : tags) ?? 'en-US');

  /**
   * @param {Options} others
   * @param {string} advice
   */
  function refuse(others, advice) {
    const name = Object.keys(others).find((name) => others[name] !== undefined);
    if (name) throw new RangeError(`the option \`${name}\` is not supported: ${advice}`);
  }

  /**
   * @param {unknown} value
   * @param {unknown} tags
   * @param {Options} options
   */
  function number(value, tags, options = {}) {
    const {
      style = 'decimal',
      currency,
      minimumFractionDigits,
      maximumFractionDigits,
      useGrouping,
      ...others
    } = options;
    refuse(others, 'use formatNumber');
    const locale = chosen(tags);
    const [layout, usualLeast, usualMost] = numberStyle(locale, style, currency);
    const least = Number(minimumFractionDigits ?? Math.min(usualLeast, maximumFractionDigits ?? usualLeast));
    const most = Number(maximumFractionDigits ?? Math.max(usualMost, least));
    if (!(least >= 0 && least <= most)) throw new RangeError('the numbers of fraction digits are out of range');

    const signed = Object.is(value, -0) ? '-0' : String(value);
    const sign = signed[0] === '-' ? '-' : '';
    const size = signed.slice(sign.length);
    if (size === 'NaN' || size === 'Infinity') return sign + layout.replace('#', size === 'NaN' ? size : '∞');
    const [whole, fraction = ''] = host
      .round(host.times(size, style === 'percent' ? '100' : '1'), most, 'half-up')
      .split('.');
    const digits = `${whole}.${fraction.replace(/0+$/, '').padEnd(least, '0')}`;
    return sign + layout.replace('#', localDigits(digits, locale, useGrouping !== false));
  }

  /**
   * @param {Locale} locale
   * @param {unknown} style
   * @param {unknown} currency
   * @returns {[layout: string, leastPlaces: number, mostPlaces: number]}
   */
  function numberStyle(locale, style, currency) {
    if (style === 'decimal') return ['#', 0, 3];
    if (style === 'percent') return [locale.percent, 0, 0];
    if (style !== 'currency') throw new RangeError(`the style \`${style}\` is not supported`);
    const symbol = locale.symbols[String(currency).toUpperCase()];
    if (symbol) return [locale.currency.replace('¤', () => symbol), 2, 2];
    throw new RangeError(
      `the currency \`${currency}\` is not supported: use ${Object.keys(locale.symbols).join(', ')}`,
    );
  }

  /**
   * @param {(locale: Locale) => string} pattern
   * @returns {(date: Date, tags: unknown, options?: Options) => string}
   */
  function dateAs(pattern) {
    return (date, tags, { timeZone, ...others } = {}) => {
      refuse(others, 'use formatDate');
      const millis = date.getTime();
      return Number.isNaN(millis) ? 'Invalid Date' : host.formatDate(millis, pattern(chosen(tags)), timeZone, 'en');
    };
  }

  /** @type {(items: ArrayLike<any>, ...args: unknown[]) => string} */
  const list = (items, ...args) => Array.from(items, (item) => item?.toLocaleString(...args) ?? '').join();

  return {
    Number: { toLocaleString: number },
    BigInt: { toLocaleString: number },
    Array: { toLocaleString: list },
    TypedArray: { toLocaleString: list },
    Date: {
      toLocaleString: dateAs(({ date, joint, time }) => date + joint + time),
      toLocaleDateString: dateAs(({ date }) => date),
      toLocaleTimeString: dateAs(({ time }) => time),
    },
    // The supported locales all order and case letters alike, so the locale only has to be one of them.
    String: {
      /** @type {(text: string, other: unknown, tags: unknown, options?: Options) => number} */
      localeCompare(text, other, tags, { sensitivity = 'variant', numeric, ...others } = {}) {
        refuse(others, 'use sensitivity or numeric');
        chosen(tags);
        return host.collate(String(text).toWellFormed(), String(other).toWellFormed(), sensitivity, Boolean(numeric));
      },
      /** @type {(text: string, tags: unknown) => string} */
      toLocaleLowerCase: (text, tags) => chosen(tags) && String(text).toLowerCase(),
      /** @type {(text: string, tags: unknown) => string} */
      toLocaleUpperCase: (text, tags) => chosen(tags) && String(text).toUpperCase(),
    },
  };
});
