// Sets a flatpickr. It runs in the page's own world, where the instance is.

/**
 * @typedef {object} Flatpickr
 * @property {{altInput: boolean, altFormat: string, dateFormat: string, conjunction: string, mode: string}} config
 * @property {{rangeSeparator: string}} l10n
 * @property {Date[]} selectedDates
 * @property {(text: string, format: string) => Date | undefined} parseDate
 * @property {(date: Date, format: string) => string} formatDate
 * @property {(dates: Date[], triggersChange: boolean) => void} setDate
 * @property {() => void} clear
 */

/**
 * Returns the reason why `text` was refused, or null.
 * @this {{_flatpickr?: Flatpickr}}
 * @param {string} text
 */
export function setCalendar(text) {
  const picker = this._flatpickr;
  if (!picker) return "its flatpickr is not ready";
  if (!text) return picker.clear() ?? null;
  const { altInput, altFormat, dateFormat, conjunction, mode } = picker.config;
  const displayedFormat = altInput ? altFormat : dateFormat;
  const parts = mode === "single" ? [text] : text.split(mode === "range" ? picker.l10n.rangeSeparator : conjunction);
  const isoFormats = ["Y-m-d", "Y-m-d H:i", "Y-m-d H:i:S", "Y-m-d\\TH:i", "Y-m-d\\TH:i:S"];
  for (const format of [displayedFormat, ...isoFormats]) {
    const isSameAsText = (/** @type {Date[]} */ dates) =>
      dates.length === parts.length && dates.every((date, index) => picker.formatDate(date, format) === parts[index]);
    // flatpickr would parse 31/02 as a day in March.
    const dates = parts.flatMap((part) => picker.parseDate(part, format) ?? []);
    if (!isSameAsText(dates)) continue;
    // flatpickr clears the field for a disabled date, so the first call triggers no event and can be undone.
    const previousDates = [...picker.selectedDates];
    picker.setDate(dates, false);
    const isAllowed = isSameAsText(picker.selectedDates);
    picker.setDate(isAllowed ? dates : previousDates, isAllowed);
    if (!isAllowed) return "the calendar does not allow that date";
    return isSameAsText(picker.selectedDates) ? null : "the page changed the date after it was set";
  }
  return `the value is not a date in the calendar's format, ${displayedFormat}, or as 2025-12-31`;
}
