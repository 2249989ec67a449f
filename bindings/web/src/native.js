// Starts an instance of the module. It has no files and no environment, so it asks little of its host.

/** @import { Native } from "./ortlite.js" */

const PAGE_BYTES = 65536;
const FIRST_PAGES = 256; // The link's INITIAL_MEMORY.
const MOST_PAGES = 65535; // With one more, its size in bytes would not fit into 32 bits.
const MOST_SPARE_PAGES = 1536;
const ENOSYS = 52;

/** A page that is not isolated may have a shared memory too, but cannot hand it to a worker. */
export function createMemory() {
  // The addresses for all of it are reserved at once, and a phone or a 32-bit browser has fewer.
  for (let maximum = MOST_PAGES; ; maximum >>= 1) {
    try {
      return new WebAssembly.Memory({ initial: FIRST_PAGES, maximum, shared: true });
    } catch (error) {
      if (!(error instanceof RangeError) || maximum < 2 * FIRST_PAGES) throw error;
    }
  }
}

/**
 * Each growth interrupts all threads, so it takes a fifth more if it can.
 * @param {WebAssembly.Memory} memory
 * @param {number} bytes
 */
function growTo(memory, bytes) {
  const pages = memory.grow(0); // `buffer` may not know yet what another thread has added.
  const needed = Math.max(Math.ceil(bytes / PAGE_BYTES) - pages, 0);
  return [Math.max(needed, Math.min(Math.ceil(pages / 5), MOST_SPARE_PAGES)), needed].some((more) => {
    try {
      return memory.grow(more) >= 0;
    } catch (error) {
      if (error instanceof RangeError) return false;
      throw error;
    }
  });
}

/**
 * What the C library needs. Releases of Emscripten ask for the time and for random bytes by different names.
 * @param {WebAssembly.Memory} memory
 * @returns {Record<string, (...values: any[]) => number>}
 */
function systemCalls(memory) {
  /** @type {(place: number, count: number) => Uint32Array} */
  const words = (place, count) => new Uint32Array(memory.buffer, place >>> 0, count);
  /** @type {(place: number, count: number) => Uint8Array} */
  const bytes = (place, count) => new Uint8Array(memory.buffer, place >>> 0, count);
  const decoder = new TextDecoder();
  let line = "";
  /** @type {(place: number, size: number) => number} */
  const fillRandomly = (place, size) => {
    bytes(place, size).set(crypto.getRandomValues(new Uint8Array(size)));
    return 0;
  };
  return {
    emscripten_resize_heap: (size) => Number(growTo(memory, size >>> 0)),
    emscripten_get_heap_max: () => MOST_PAGES * PAGE_BYTES,
    getentropy: fillRandomly,
    random_get: fillRandomly,
    emscripten_date_now: () => Date.now(),
    emscripten_get_now: () => performance.now(),
    _emscripten_get_now_is_monotonic: () => 1,
    clock_time_get(clock, _precision, result) {
      const milliseconds = clock === 0 ? Date.now() : performance.now();
      new BigUint64Array(memory.buffer, result >>> 0, 1)[0] = BigInt(Math.round(milliseconds * 1e6));
      return 0;
    },
    environ_sizes_get(count, size) {
      words(count, 1)[0] = words(size, 1)[0] = 0;
      return 0;
    },
    environ_get: () => 0,
    fd_write(_file, pieces, count, written) {
      let total = 0;
      for (let piece = 0; piece < count; ++piece) {
        const [place, size] = words(pieces + 8 * piece, 2);
        line += decoder.decode(bytes(place, size).slice(), { stream: true });
        total += size;
      }
      const lines = line.split("\n");
      line = lines.pop() ?? "";
      for (const whole of lines) console.warn(whole);
      words(written, 1)[0] = total;
      return 0;
    },
  };
}

/**
 * @param {WebAssembly.Module} code
 * @param {WebAssembly.Memory} memory
 * @returns {Promise<Native>}
 */
export async function instantiate(code, memory) {
  const calls = systemCalls(memory);
  /** @type {WebAssembly.Imports} */
  const imports = {};
  for (const { module, name, kind } of WebAssembly.Module.imports(code)) {
    const refuse = () => {
      if (module !== "env") return ENOSYS;
      if (name.startsWith("__syscall")) return -ENOSYS;
      throw new Error(`it has called ${name}`); // As abort.
    };
    (imports[module] ??= {})[name] = kind === "memory" ? memory : (calls[name] ?? refuse);
  }
  const { exports } = await WebAssembly.instantiate(code, imports);
  let heap = new Uint8Array(memory.buffer);
  const native = {
    // Any thread may have grown the memory.
    get HEAPU8() {
      return heap.buffer === memory.buffer ? heap : (heap = new Uint8Array(memory.buffer));
    },
    initialize: exports.__wasm_call_ctors,
    stackPointer: exports.__stack_pointer,
  };
  const functions = Object.fromEntries(Object.entries(exports).map(([name, value]) => [`_${name}`, value]));
  return /** @type {Native} */ (/** @type {unknown} */ (Object.assign(native, functions)));
}
