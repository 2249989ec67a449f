// The running WebAssembly module. The sessions of a thread share one, as a browser allows only a few. Its memory
// cannot shrink, so it is dropped with its last session, and its helpers end.
import { OrtliteError, messageOf } from "./error.js";
import { Frame } from "./frame.js";
import { createMemory, instantiate } from "./native.js";
import { Helpers } from "./threads.js";

/** @import { Native } from "./ortlite.js" */

export class Instance {
  /** @type {Instance | undefined} */
  static #shared;

  #users = 0;
  #started;
  /** @type {Native | undefined} */
  #native;
  /** @type {OrtliteError | undefined} */
  #crash;
  /** @type {Helpers | undefined} */
  #helpers;

  /** @param {WebAssembly.Module} code */
  constructor(code) {
    this.#started = this.#start(code);
  }

  /** @param {WebAssembly.Module} code */
  static async acquire(code) {
    const instance = (Instance.#shared ??= new Instance(code));
    instance.#users += 1;
    try {
      await instance.#started;
    } catch (error) {
      instance.release();
      const kind = error instanceof RangeError ? "out-of-memory" : "unsupported";
      throw new OrtliteError(kind, `cannot start ortlite.wasm: ${messageOf(error)}`);
    }
    return instance;
  }

  /**
   * @param {number} wanted
   * @returns {Promise<number>} As many of these threads as there can be. It never fails.
   */
  async startThreads(wanted) {
    return 1 + (await /** @type {Helpers} */ (this.#helpers).gather(wanted - 1));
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
      throw this.#crashed(messageOf(error));
    } finally {
      if (!this.#crash) frame.close();
    }
  }

  /** @param {WebAssembly.Module} code */
  async #start(code) {
    const memory = createMemory();
    const native = (this.#native = await instantiate(code, memory));
    native.initialize();
    this.#helpers = new Helpers({ code, memory }, native, (reason) => this.#crashed(reason));
  }

  /**
   * A trap or a full stack leaves the heap in any state. Later sessions get a new one.
   * @param {string} reason
   */
  #crashed(reason) {
    this.#retire();
    const remedy = "Its sessions must be created again";
    return (this.#crash ??= new OrtliteError("internal", `ortlite.wasm has crashed: ${reason}. ${remedy}`));
  }

  #retire() {
    this.#helpers?.stop();
    if (Instance.#shared === this) Instance.#shared = undefined;
  }
}
