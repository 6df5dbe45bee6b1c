// @ts-check
// Encodings, digests, identifiers and one-time passwords.
(function (/** @type {Host} */ host) {
  'use strict';

  /**
   * The form to give bytes in. `list.map(sha256)` passes an index in its place.
   * @param {unknown} form
   * @param {string} usual
   */
  const formOr = (form, usual) => (typeof form === 'string' ? form : usual);

  /**
   * @param {string} algorithm
   * @returns {(data: Bytes, form?: string) => Bytes}
   */
  const digest = (algorithm) => (data, form) => host.digest(algorithm, undefined, data, formOr(form, 'hex'));

  return {
    base64: {
      /** @type {(data: Bytes, form?: string) => Bytes} */
      encode: (data, form) => host.encode(data, formOr(form, 'base64')),
      /** @type {(text: string, form?: string) => Bytes} */
      decode: (text, form) => host.decodeBase64(text, formOr(form, 'text')),
    },
    md5: digest('md5'),
    sha1: digest('sha1'),
    sha256: digest('sha256'),
    sha512: digest('sha512'),
    /**
     * @param {string} algorithm
     * @param {Bytes | undefined | null} key
     * @param {Bytes} data
     */
    hmac(algorithm, key, data, form = 'hex') {
      if (key === undefined || key === null) throw new TypeError('hmac needs a key');
      return host.digest(algorithm, key, data, form);
    },
    /** @param {unknown} value */
    escapeXml(value) {
      if (value === undefined || value === null) throw new TypeError(`escapeXml needs a value, not ${value}`);
      return host.escapeXml(String(value));
    },
    /** @type {(data: Bytes, form?: string) => Bytes} */
    gzip: (data, form) => host.gzip(data, formOr(form, 'base64')),
    /** @type {(data: Bytes, form?: string) => Bytes} */
    gunzip: (data, form) =>
      host.gunzip(typeof data === 'string' ? host.decodeBase64(data, 'bytes') : data, formOr(form, 'text')),
    /**
     * @param {unknown} text
     * @param {{ lists?: string | string[], namespaces?: boolean }} [options]
     */
    parseXml(text, { lists = [], namespaces = false } = {}) {
      if (typeof text !== 'string') throw new TypeError(`parseXml needs text, not ${typeof text}`);
      return JSON.parse(host.parseXml(text, [lists].flat(), namespaces));
    },
    /** @param {unknown} value */
    formatXml: (value) => host.formatXml(JSON.stringify(value ?? null)),
    raw() {
      throw new TypeError('raw(…) must be the whole of a placeholder');
    },
    uuid: () => host.uuid(),
    /** @param {string} secret */
    totp(secret, { digits = 6, period = 30, algorithm = 'sha1', time = Date.now() } = {}) {
      if (typeof secret !== 'string') throw new TypeError('totp needs a secret in base32');
      return host.totp(secret, algorithm, Math.floor(time / 1000 / period), digits);
    },
  };
});
