// @ts-check
// Numbers and dates as people write them.
(function (/** @type {Host} */ host) {
  'use strict';

  const SYMBOLS = { BRL: 'R$', USD: '$', EUR: '€', GBP: '£' };
  const DAY_FIRST = { date: '%d/%m/%Y', time: '%H:%M:%S', joint: ', ' };
  const ENGLISH = { point: '.', groups: ',', currency: '¤#', percent: '#%' };
  const SIGN_LAST = { point: ',', currency: '#\xa0¤', percent: '#\xa0%' };

  /** @type {Record<string, Locale>} A language alone means the first of its locales. */
  const LOCALES = {
    'pt-BR': {
      ...DAY_FIRST,
      point: ',',
      groups: '.',
      currency: '¤\xa0#',
      percent: '#%',
      symbols: { ...SYMBOLS, USD: 'US$' },
    },
    'en-US': { ...ENGLISH, symbols: SYMBOLS, date: '%-m/%-d/%Y', time: '%-I:%M:%S %p', joint: ', ' },
    'en-GB': { ...ENGLISH, ...DAY_FIRST, symbols: { ...SYMBOLS, USD: 'US$' } },
    'de-DE': { ...SIGN_LAST, ...DAY_FIRST, groups: '.', symbols: SYMBOLS, date: '%-d.%-m.%Y' },
    'fr-FR': {
      ...SIGN_LAST,
      ...DAY_FIRST,
      groups: '\u202f\xa0 ',
      symbols: { ...SYMBOLS, USD: '$US', GBP: '£GB' },
      joint: ' ',
    },
  };

  /** @param {unknown} tag */
  function localeOf(tag) {
    const wanted = String(tag);
    if (Object.hasOwn(LOCALES, wanted)) return LOCALES[wanted];
    const known = Object.keys(LOCALES);
    const found = known.find((name) => `${name}-`.toLowerCase().startsWith(`${wanted}-`.toLowerCase()));
    if (found) return LOCALES[found];
    const problem = tag === undefined ? 'a locale is needed' : `the locale \`${wanted}\` is not supported`;
    throw new RangeError(`${problem}: use one of ${known.join(', ')}`);
  }

  /**
   * `1.234,56` in pt-BR gives `1234.56`.
   * @param {unknown} text
   * @param {unknown} tag
   */
  function plainDigits(text, tag) {
    const { point, groups } = localeOf(tag);
    // A cell that is already a number has no locale.
    if (typeof text === 'number' || typeof text === 'bigint') return host.decimal(String(text));
    const neutral = String(text)
      .trim()
      .replace(/[^\d+-]/g, (mark) => (mark === point ? '.' : groups.includes(mark) ? ',' : '?'));
    if (!/^[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?$/.test(neutral)) {
      throw new RangeError(`\`${text}\` is not a number in ${tag}`);
    }
    return neutral.replaceAll(',', '');
  }

  /**
   * `1234.56` gives `1.234,56` in pt-BR.
   * @param {string} digits
   * @param {Locale} locale
   */
  function localDigits(digits, { point, groups }, grouped = true) {
    const [whole, fraction] = digits.split('.');
    return (grouped ? whole.replace(/\B(?=(\d{3})+$)/g, groups[0]) : whole) + (fraction ? point + fraction : '');
  }

  return {
    localeOf,
    plainDigits,
    localDigits,
    /**
     * @param {unknown} text
     * @param {unknown} tag
     */
    parseNumber(text, tag) {
      const digits = plainDigits(text, tag);
      const number = Number(digits);
      if (Math.abs(number) <= Number.MAX_SAFE_INTEGER) return number;
      if (digits.includes('.')) throw new RangeError(`\`${text}\` has too many digits: use decimal(text, locale)`);
      return BigInt(digits);
    },
    /**
     * @param {unknown} value
     * @param {unknown} tag
     * @param {number} [places]
     */
    formatNumber(value, tag, places) {
      const digits = host.decimal(String(value));
      return localDigits(places === undefined ? digits : host.round(digits, places, 'half-up'), localeOf(tag));
    },
    /** @type {(text: unknown, pattern: unknown, zone?: string) => Date} */
    parseDate: (text, pattern, zone) => new Date(host.parseDate(String(text), String(pattern), zone)),
    /**
     * @param {unknown} date
     * @param {unknown} pattern
     * @param {string} [zone]
     * @param {string} [language]
     */
    formatDate(date, pattern, zone, language = 'en') {
      const isMoment = date instanceof Date || typeof date === 'number';
      const millis = isMoment ? Number(date) : host.parseIsoDate(String(date), zone);
      return host.formatDate(millis, String(pattern), zone, String(language));
    },
  };
});
