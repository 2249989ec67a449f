// A model that is loaded and run in a worker of its own.
import { OrtliteError, messageOf } from "./error.js";
import { locating } from "./files.js";
import { node } from "./node.js";

/** @import { ErrorKind } from "./error.js" */
/** @import { Description, RunRequest } from "./model.js" */
/** @import { LoadRequest } from "./options.js" */
/** @import { Progress, Watch } from "./progress.js" */
/** @import { PlainTensor, PlainValue } from "./values.js" */

/**
 * @typedef {{ code: WebAssembly.Module, load: LoadRequest } | { run: RunRequest } | { release: true }} Question
 * @typedef {{ result: any } | { kind: ErrorKind, message: string } | { progress: Progress }} Answer They come in the
 *   order of the questions. Any number with `progress` come before the one that ends a load.
 */

/**
 * @param {(answer: Answer) => void} onAnswer
 * @param {(reason: string) => void} onFailure
 * @returns {{ postMessage(question: Question): void, terminate(): void, ref?(): void, unref?(): void }}
 */
function startWorker(onAnswer, onFailure) {
  if (node) {
    // Some of the program's flags, as --input-type, are errors in a worker.
    const thread = new node.threads.Worker(new URL("./ortlite-worker.js", import.meta.url), { execArgv: [] });
    thread.on("message", onAnswer);
    thread.on("error", (error) => onFailure(messageOf(error)));
    return thread;
  }
  // Bundlers look for this very expression.
  const worker = new Worker(new URL("./ortlite-worker.js", import.meta.url), { type: "module" });
  worker.onmessage = (event) => onAnswer(event.data);
  worker.onerror = (event) => onFailure(event.message ?? "ortlite-worker.js could not be loaded");
  return worker;
}

/**
 * A message would copy the whole buffer of a view, and refuses an array that a framework has wrapped in a Proxy.
 * @param {PlainTensor} tensor
 * @returns {PlainTensor}
 */
function trimmed({ type, data, dims }) {
  const isWhole = !Array.isArray(data) && data.byteLength === data.buffer.byteLength;
  return { type, dims, data: isWhole ? data : data.slice() };
}

export class RemoteModel {
  /** @type {{ resolve(result: any): void, reject(error: Error): void }[]} */
  #waiting = [];
  /** @type {OrtliteError | undefined} */
  #end;
  /** @type {Watch["onProgress"]} */
  #onProgress;
  #worker = locating("ortlite-worker.js", () =>
    startWorker(
      (answer) => this.#receive(answer),
      (reason) => this.#stop(new OrtliteError("internal", `the worker has failed: ${reason}`)),
    ),
  );

  /** @type {Description} */
  description = { inputs: [], outputs: [] };

  /**
   * @param {WebAssembly.Module} code
   * @param {LoadRequest} request
   * @param {Watch} watch
   */
  static async load(code, request, { onProgress, signal }) {
    signal?.throwIfAborted();
    const model = new RemoteModel();
    model.#onProgress = onProgress;
    signal?.addEventListener("abort", () => model.release());
    try {
      model.description = await model.#ask({ code, load: request });
      return model;
    } catch (error) {
      model.release();
      throw error;
    }
  }

  /**
   * @param {RunRequest} request
   * @returns {Promise<PlainValue[]>}
   */
  run(request) {
    /** @type {RunRequest["feeds"]} */
    const feeds = request.feeds.map(([name, value]) => [
      name,
      Array.isArray(value) ? value.map(trimmed) : value && "dims" in value ? trimmed(value) : value,
    ]);
    return this.#ask({ run: { ...request, feeds } });
  }

  release() {
    const reason = new OrtliteError("cancelled", "the session was released during the run");
    if (this.#end || this.#waiting.length > 0) return this.#stop(reason);
    // An idle worker ends itself, since a browser would keep its sleeping helpers, and so its memory, for seconds.
    this.#end = reason;
    this.#worker.postMessage({ release: true });
  }

  /** @param {Question} question */
  #ask(question) {
    return new Promise((resolve, reject) => {
      if (this.#end) return reject(this.#end);
      this.#worker.postMessage(question);
      this.#waiting.push({ resolve, reject });
      this.#worker.ref?.();
    });
  }

  /** @param {Answer} answer */
  #receive(answer) {
    if ("progress" in answer) return this.#onProgress?.(answer.progress);
    const asker = this.#waiting.shift();
    if (this.#waiting.length === 0) this.#worker.unref?.(); // An idle session does not keep Node running.
    if ("result" in answer) asker?.resolve(answer.result);
    else asker?.reject(new OrtliteError(answer.kind, answer.message));
  }

  /** @param {OrtliteError} reason */
  #stop(reason) {
    this.#end ??= reason;
    this.#worker.terminate();
    for (const asker of this.#waiting.splice(0)) asker.reject(reason);
  }
}
