// How far the reading of a model's files has come, and how its caller follows and ends it.

/**
 * Bytes of the model and its external data, after any decompression. `total` is undefined while some file's size is
 * not known, and grows when the model turns out to have external data. Only the last report has the two equal.
 * @typedef {{ loaded: number, total: number | undefined }} Progress
 */

/**
 * @typedef {{ onProgress?: (progress: Progress) => void, signal?: AbortSignal }} Watch
 * @typedef {(loaded: number, size: number | undefined) => void} Meter Takes the state of one file.
 */

/** Adds up the files' meters. */
export class Tally {
  /** @type {Progress[]} */
  #files = [];
  #reported = 0;
  #onProgress;

  /** @param {Watch["onProgress"]} onProgress */
  constructor(onProgress) {
    this.#onProgress = onProgress;
  }

  /** @returns {Meter} */
  addFile() {
    /** @type {Progress} */
    const file = { loaded: 0, total: undefined };
    this.#files.push(file);
    return (loaded, size) => {
      if (!this.#onProgress) return;
      Object.assign(file, { loaded, total: size });
      const sum = this.#sum();
      if (sum.loaded < this.#reported || sum.loaded === sum.total) return;
      this.#reported = sum.loaded;
      this.#onProgress(sum);
    };
  }

  /** Forgets the files. Reports go on when as much has been read again, so that `loaded` never falls. */
  restart() {
    this.#files = [];
  }

  finish() {
    this.#onProgress?.(this.#sum());
  }

  /** @returns {Progress} */
  #sum() {
    const loaded = this.#files.reduce((sum, file) => sum + file.loaded, 0);
    const total = this.#files.reduce((sum, file) => sum + (file.total ?? NaN), 0);
    return { loaded, total: Number.isNaN(total) ? undefined : total };
  }
}

/**
 * Loads a model until the caller aborts, or `onProgress` throws. Whatever is still being fetched then ends too.
 * @template {{ release(): void }} Loaded
 * @param {Watch} watch
 * @param {(watch: Watch) => Promise<Loaded>} load
 * @returns {Promise<Loaded>}
 */
export function watched({ onProgress, signal }, load) {
  if (typeof (onProgress ?? load) !== "function") throw new TypeError("the option onProgress must be a function");
  if (signal && !signal.addEventListener) throw new TypeError("the option signal must be an AbortSignal");
  if (signal?.aborted) throw signal.reason;
  const ending = new AbortController();
  const abort = () => ending.abort(signal?.reason);
  signal?.addEventListener("abort", abort);
  /** @param {Progress} progress */
  const report = (progress) => {
    try {
      if (!ending.signal.aborted) onProgress?.(progress);
    } catch (error) {
      ending.abort(error);
    }
  };
  return new Promise((resolve, reject) => {
    ending.signal.addEventListener("abort", () => reject(ending.signal.reason));
    load({ onProgress: onProgress && report, signal: ending.signal })
      .finally(() => signal?.removeEventListener("abort", abort))
      .then((model) => (ending.signal.aborted ? model.release() : resolve(model)))
      .catch((error) => ending.abort(error));
  });
}
