// How many threads a session gets, and the workers that help the thread which runs it.
import { env } from "./env.js";
import { messageOf } from "./error.js";
import { node } from "./node.js";

/** @import { Native } from "./ortlite.js" */

/**
 * @typedef {{ code: WebAssembly.Module, memory: WebAssembly.Memory, stack: number }} HelperStart A helper answers
 *   null once it serves, and a text if it fails, then or later.
 * @typedef {{ postMessage(start: HelperStart): void, terminate(): void, unref?(): void }} Helper
 */

const MOST_THREADS = 64;
const START_MILLISECONDS = 10_000;

/** Half the logical cores, as those often come in pairs, but from 2 to 4 if there are so many. */
function defaultThreadCount() {
  const cores = node?.system.availableParallelism() ?? globalThis.navigator?.hardwareConcurrency ?? 1;
  return Math.min(cores, 4, Math.max(2, Math.ceil(cores / 2)));
}

/** What `env.wasm.numThreads` comes to here. */
export function threadCount() {
  const asked = env.wasm.numThreads ?? 0;
  const isGiven = Number.isInteger(asked) && asked > 0;
  const isShareable = typeof SharedArrayBuffer !== "undefined";
  const most = isShareable ? MOST_THREADS : 1;
  if (isGiven && asked > most) {
    const reason = isShareable ? `ortlite takes ${most}` : "a page that is not cross-origin isolated has one thread";
    console.warn(`env.wasm.numThreads is ${asked}, but ${reason}`);
  }
  return Math.min(isGiven ? asked : defaultThreadCount(), most);
}

/**
 * @param {(failure: string | null) => void} onReport
 * @returns {Helper}
 */
function startHelper(onReport) {
  if (node) {
    const thread = new node.threads.Worker(new URL("./ortlite-helper.js", import.meta.url), { execArgv: [] });
    thread.on("message", onReport);
    thread.on("error", (error) => onReport(messageOf(error)));
    return thread;
  }
  // Bundlers look for this very expression.
  const worker = new Worker(new URL("./ortlite-helper.js", import.meta.url), { type: "module" });
  worker.onmessage = (event) => onReport(event.data);
  worker.onerror = (event) => {
    event.preventDefault(); // Or a session's worker, which has started this one, would count as failed.
    onReport(event.message ?? "ortlite-helper.js could not be loaded");
  };
  return worker;
}

/** The helpers of one instance, which all its sessions share. */
export class Helpers {
  /** @type {Helper[]} */
  #workers = [];
  /** @type {Promise<boolean>[]} Whether each has started. */
  #starts = [];
  #hasWarned = false;
  /** @type {(() => void)[]} Each ends the wait for a start. */
  #waits = [];
  #module;
  #native;
  #onCrash;

  /**
   * @param {Omit<HelperStart, "stack">} module
   * @param {Native} native
   * @param {(reason: string) => void} onCrash
   */
  constructor(module, native, onCrash) {
    this.#module = module;
    this.#native = native;
    this.#onCrash = onCrash;
  }

  /**
   * Starts those that are missing. They must be awaited: a browser starts no worker while its parent computes.
   * @param {number} count
   * @returns {Promise<number>} How many of them there are.
   */
  async gather(count) {
    while (this.#starts.length < count) this.#starts.push(this.#startOne());
    return (await Promise.all(this.#starts.slice(0, count))).filter(Boolean).length;
  }

  stop() {
    if (this.#workers.length > 0) this.#native._OrtliteWebHelpersDismiss();
    for (const worker of this.#workers.splice(0)) worker.terminate();
    for (const end of this.#waits.splice(0)) end();
  }

  /** @returns {Promise<boolean>} */
  async #startOne() {
    let timer;
    /** @type {Helper | undefined} */
    let worker;
    try {
      const stack = this.#native._OrtliteWebHelperMemory();
      if (stack === 0) throw new Error("there is no memory for its stack");
      return await new Promise((resolve, reject) => {
        let serves = false;
        this.#waits.push(() => resolve(false));
        worker = startHelper((failure) => {
          if (failure !== null) return serves ? this.#onCrash(failure) : reject(new Error(failure));
          resolve((serves = true));
        });
        this.#workers.push(worker);
        worker.postMessage({ ...this.#module, stack });
        timer = setTimeout(() => reject(new Error("it gave no answer")), START_MILLISECONDS);
      });
    } catch (error) {
      if (!this.#hasWarned)
        console.warn(`ortlite goes on with fewer threads, as one did not start: ${messageOf(error)}`);
      this.#hasWarned = true;
      return false;
    } finally {
      clearTimeout(timer);
      worker?.unref?.(); // An idle session does not keep Node running.
    }
  }
}
