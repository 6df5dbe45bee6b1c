// Runs the function of an `eval` step in the page's own world. The result leaves as JSON text, so that dates and the
// like come out as they do from JSON.stringify.

/**
 * @this {(args: unknown) => Promise<unknown>}
 * @param {string} args
 */
export async function evaluate(args) {
  return JSON.stringify(await this(JSON.parse(args))) ?? "null";
}
