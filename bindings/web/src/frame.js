// Calls into the C API: the memory that their arguments need, their results, and their failures.
import { OrtliteError } from "./error.js";
import { bytesOf } from "./types.js";

/** @import { Native } from "./ortlite.js" */

// By OrtliteStatus, from 1 on.
const KINDS = /** @type {const} */ (["invalid", "unsupported", "io", "out-of-memory", "cancelled"]);
const MOST_BYTES = 2 ** 31 - 1;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export class Frame {
  /** @type {(() => void)[]} */
  #deferred = [];

  /** @param {Native} native */
  constructor(native) {
    this.native = native;
  }

  /** @param {() => void} action */
  defer(action) {
    this.#deferred.push(action);
  }

  close() {
    for (const action of this.#deferred.reverse()) action();
  }

  /** @param {number} status */
  check(status) {
    if (status !== 0)
      throw new OrtliteError(KINDS[status - 1] ?? "internal", this.text(this.native._OrtliteLastError()));
  }

  /**
   * What `call` leaves at the place that it is given: a handle or a count.
   * @param {(place: number) => number} call
   * @param {(handle: number) => void} [release] Called when the frame closes.
   */
  result(call, release) {
    const place = this.allocate(4);
    this.check(call(place));
    const [result] = this.words(place, 1);
    if (release) this.defer(() => release(result));
    return result;
  }

  /** @param {number} bytes */
  allocate(bytes) {
    const memory = bytes <= MOST_BYTES ? this.native._malloc(Math.max(bytes, 1)) >>> 0 : 0;
    if (memory === 0) throw new OrtliteError("out-of-memory", `not enough memory: WebAssembly refused ${bytes} bytes`);
    this.defer(() => this.native._free(memory));
    return memory;
  }

  /** @param {ArrayBufferView} data */
  put(data) {
    const memory = this.allocate(data.byteLength);
    if (data.byteLength > 0) this.native.HEAPU8.set(bytesOf(data), memory);
    return memory;
  }

  /**
   * Returns the place of the text, which ends in a zero, and its bytes without that.
   * @param {string} text
   */
  putText(text) {
    const bytes = encoder.encode(`${text}\0`);
    return [this.put(bytes), bytes.length - 1];
  }

  /** @param {readonly number[]} words Pointers or sizes. */
  putWords(words) {
    return this.put(Uint32Array.from(words));
  }

  /**
   * A view of the heap, which must not reach the user.
   * @param {number} place
   * @param {number} count
   */
  words(place, count) {
    return new Uint32Array(this.native.HEAPU8.buffer, place, count);
  }

  /**
   * @param {number} place
   * @param {number} count
   */
  int64s(place, count) {
    return Array.from(new BigInt64Array(this.native.HEAPU8.buffer, place, count), Number);
  }

  /**
   * @param {number} pointer
   * @param {number} [bytes] By default, up to the first zero.
   */
  text(pointer, bytes) {
    const rest = this.native.HEAPU8.subarray(pointer >>> 0);
    return decoder.decode(rest.slice(0, bytes ?? rest.indexOf(0))); // It refuses shared memory.
  }
}
