// The running WebAssembly module. The sessions of a thread share one, as a browser allows only a few. Its memory
// cannot shrink, so it is dropped with its last session.
import { OrtliteError, messageOf } from "./error.js";
import { Frame } from "./frame.js";
import createNative from "./ortlite.js";

/** @import { Native } from "./ortlite.js" */

/**
 * @param {WebAssembly.Module} code
 * @returns {Promise<Native>}
 */
function instantiate(code) {
  return new Promise((resolve, reject) => {
    createNative({
      instantiateWasm: (imports, done) => WebAssembly.instantiate(code, imports).then(done, reject),
      locateFile: (name) => name,
      printErr: (text) => console.warn(text),
    }).then(resolve, reject);
  });
}

export class Instance {
  /** @type {Instance | undefined} */
  static #shared;

  #users = 0;
  #started;
  /** @type {Native | undefined} */
  #native;
  /** @type {OrtliteError | undefined} */
  #crash;

  /** @param {WebAssembly.Module} code */
  constructor(code) {
    this.#started = instantiate(code);
  }

  /** @param {WebAssembly.Module} code */
  static async acquire(code) {
    const instance = (Instance.#shared ??= new Instance(code));
    instance.#users += 1;
    try {
      instance.#native = await instance.#started;
    } catch (error) {
      instance.release();
      const kind = error instanceof RangeError ? "out-of-memory" : "unsupported";
      throw new OrtliteError(kind, `cannot start ortlite.wasm: ${messageOf(error)}`);
    }
    return instance;
  }

  /** @param {(native: Native) => void} [free] What the user still holds. */
  release(free) {
    if (free && !this.#crash) this.call((frame) => free(frame.native));
    this.#users -= 1;
    if (this.#users === 0) this.#retire();
  }

  /**
   * Calls `body`, and then frees what it has put into the frame.
   * @template T
   * @param {(frame: Frame) => T} body
   * @returns {T}
   */
  call(body) {
    if (this.#crash) throw this.#crash;
    const frame = new Frame(/** @type {Native} */ (this.#native));
    try {
      return body(frame);
    } catch (error) {
      if (error instanceof OrtliteError) throw error;
      // A trap or a full stack leaves the heap in any state. Later sessions get a new one.
      this.#retire();
      const remedy = "Its sessions must be created again";
      throw (this.#crash = new OrtliteError("internal", `ortlite.wasm has crashed: ${messageOf(error)}. ${remedy}`));
    } finally {
      if (!this.#crash) frame.close();
    }
  }

  #retire() {
    if (Instance.#shared === this) Instance.#shared = undefined;
  }
}
