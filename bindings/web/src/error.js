/** @typedef {"invalid" | "unsupported" | "io" | "out-of-memory" | "cancelled" | "internal"} ErrorKind */

/** A failure to load or run a model. The message names the cause. */
export class OrtliteError extends Error {
  /**
   * @param {ErrorKind} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.name = "OrtliteError";
    /** @readonly */
    this.kind = kind;
  }
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * With control characters escaped, since a name from a model may end up in a terminal.
 * @param {string} text
 */
export function quoted(text) {
  const shown = text.length > 300 ? `${text.slice(0, 300)}...` : text;
  return JSON.stringify(shown).replace(/\p{Cc}/gu, (control) => `\\u00${control.charCodeAt(0).toString(16)}`);
}

/**
 * Makes an array, or says that there is no room for it.
 * @template T
 * @param {number} bytes
 * @param {() => T} make
 */
export function allocating(bytes, make) {
  try {
    return make();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    throw new OrtliteError("out-of-memory", `not enough memory: JavaScript refused ${bytes} bytes`);
  }
}
