// What Rust offers to the files in this directory. Scripts never see it.

type Bytes = string | Uint8Array;

/** Gives the exports of another file in this directory. */
type Use = (module: string) => any;

type CreateView = (entry: number, isList: boolean, length: number) => unknown;

interface Host {
  // src/worker/host.rs
  read(isVar: boolean, name: string, createView: CreateView): unknown;
  fetch(entry: number, path: string[], omittedKeys: string[] | undefined, createView: CreateView): unknown;
  varNames(): string[];
  set(name: string, value: unknown): void;
  add(name: string, additions: object): void;
  label(label: string): void;
  goto(id: string): void;
  terminate(reason: string | undefined): void;
  log(line: string): void;
  random(): number;
  module(name: string): (host: Host, use: Use) => unknown;

  // src/library/codes.rs
  encode(data: Bytes, form: string): Bytes;
  decodeBase64(text: string, form: string): Bytes;
  digest(algorithm: string, key: Bytes | undefined, data: Bytes, form: string): Bytes;
  totp(secret: string, algorithm: string, counter: number, digits: number): string;
  uuid(): string;
  escapeXml(text: string): string;
  gzip(data: Bytes, form: string): Bytes;
  gunzip(data: Bytes, form: string): Bytes;
  parseXml(text: string, lists: string[], keepsNamespaces: boolean): string;
  formatXml(json: string): string;

  // src/library/collation.rs
  collate(a: string, b: string, sensitivity: string, numeric: boolean): number;

  // src/library/dates.rs
  parseDate(text: string, pattern: string, zone: string | undefined): number;
  parseIsoDate(text: string, zone: string | undefined): number;
  formatDate(millis: number, pattern: string, zone: string | undefined, language: string): string;

  // src/library/decimal.rs
  decimal(digits: string): string;
  plus(a: string, b: string): string;
  minus(a: string, b: string): string;
  times(a: string, b: string): string;
  div(a: string, b: string): string;
  round(digits: string, places: number, mode: string): string;
  cmp(a: string, b: string): number;

  // src/library/url.rs
  parseUrl(text: string, base: string | undefined): string | undefined;
  getUrlPart(href: string, name: string): string;
  setUrlPart(href: string, name: string, value: string): string;
  parseForm(text: string): string[][];
  encodeForm(text: string): string;
}

interface Locale {
  point: string;
  /** The first is written. Any is read. */
  groups: string;
  /** Where `¤` is the currency's symbol and `#` the number. */
  currency: string;
  percent: string;
  symbols: Record<string, string>;
  date: string;
  time: string;
  /** What comes between a date and a time. */
  joint: string;
}

interface JSON {
  rawJSON(text: string): object;
}
