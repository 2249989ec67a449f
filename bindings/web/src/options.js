import { env } from "./env.js";
import { OrtliteError, quoted } from "./error.js";
import { sourceOf } from "./files.js";
import { threadCount } from "./threads.js";
import { classOf } from "./types.js";

/** @import { File, Source } from "./files.js" */
/** @import { CachePolicy } from "./model_cache.js" */
/** @import { Progress } from "./progress.js" */

/** @typedef {{ path: string, data: File } | string | URL | globalThis.File} External */

/**
 * @typedef {object} OwnSessionOptions
 * @property {readonly External[]} [externalData] Files that the model names by `path`.
 *   Any other is sought beside the model.
 * @property {(progress: Progress) => void} [onProgress] Called while the model and its external data are read.
 * @property {AbortSignal} [signal] Ends the loading, which then fails with the signal's reason.
 * @property {CachePolicy} [cache] Whether a browser keeps the files that it has downloaded.
 * @property {boolean} [worker] Loads and runs the model in a worker of its own, so that the page stays responsive.
 * @property {readonly (string | { name: string })[]} [executionProviders] Must include "wasm" or "cpu".
 * @property {boolean} [optimize] False runs the reference kernels on the graph as written.
 * @property {"auto" | "direct"} [conv] "direct" turns Winograd's algorithm off, for the smallest rounding error.
 * @property {"fast" | "low"} [memory] "low" holds weights at their own size.
 * @property {number} [memoryLimit] The most bytes for weights and working memory.
 * @property {number} [rankLimit]
 * @property {number} [nestingLimit]
 * @property {number} [nodeLimit]
 *
 * @typedef {OwnSessionOptions & { [other: string]: unknown }} SessionOptions onnxruntime's others have no effect.
 *
 * @typedef {{ timeout?: number, [other: string]: unknown }} RunOptions The timeout is in milliseconds.
 *
 * @typedef {object} LoadRequest
 * @property {Source} model
 * @property {[path: string, source: Source][]} external
 * @property {CachePolicy} cache
 * @property {boolean} reportsProgress
 * @property {number} threads
 * @property {[option: number, value: bigint][]} settings
 */

// Each OrtliteModelOption of the C API, and its values in their order, unless it is a count.
/** @type {Record<string, [number, (string | boolean)[]?]>} */
const SETTINGS = {
  optimize: [3, [false, true]],
  conv: [4, ["auto", "direct"]],
  memory: [7, ["fast", "low"]],
  memoryLimit: [8],
  rankLimit: [11],
  nestingLimit: [12],
  nodeLimit: [13],
};

/**
 * @param {string} name
 * @param {any} value
 * @returns {[number, bigint]}
 */
function settingOf(name, value) {
  const [option, choices] = SETTINGS[name];
  const number = choices ? choices.indexOf(value) : value;
  if (!Number.isSafeInteger(number) || number < 0) {
    const allowed = choices?.map((choice) => JSON.stringify(choice)).join(" or ") ?? "a whole number from 0 up";
    throw new TypeError(`the option ${name} must be ${allowed}, not ${quoted(String(value))}`);
  }
  return [option, BigInt(number)];
}

/**
 * @param {External} file
 * @returns {[string, Source][]}
 */
function externalOf(file) {
  if (typeof file === "string" || file instanceof URL) {
    const source = sourceOf(file);
    const name = new URL(String(source)).pathname.replace(/.*\//, "");
    // A browser leaves a lone percent sign as it is.
    return [String(file), decodeURIComponent(name.replace(/%(?![\da-f]{2})/gi, "%25"))].map((path) => [path, source]);
  }
  const { path, data } = classOf(file) === "File" ? { path: Reflect.get(file, "name"), data: file } : Object(file);
  if (typeof path !== "string")
    throw new TypeError("each of externalData must be an address, a File or { path, data }");
  return [[path, sourceOf(data)]];
}

/**
 * @param {File} model
 * @param {SessionOptions} options
 * @returns {LoadRequest}
 */
export function loadRequest(model, options) {
  for (const name of ["executionProviders", "externalData"]) {
    if (!Array.isArray(options[name] ?? [])) throw new TypeError(`the option ${name} must be an array`);
  }
  const providers = (options.executionProviders ?? []).map((given) => (typeof given === "string" ? given : given.name));
  if (providers.length > 0 && !providers.includes("wasm") && !providers.includes("cpu")) {
    throw new OrtliteError("unsupported", `ortlite has no ${providers.join(" or ")}; add "wasm" to executionProviders`);
  }
  const cache = options.cache ?? env.modelCache;
  if (![true, false, "prefer"].includes(cache)) {
    throw new TypeError(`the option cache must be true, false or "prefer", not ${quoted(String(cache))}`);
  }
  const given = Object.keys(SETTINGS).filter((name) => options[name] !== undefined);
  return {
    model: sourceOf(model),
    external: (options.externalData ?? []).flatMap(externalOf),
    cache,
    reportsProgress: Boolean(options.onProgress),
    threads: threadCount(),
    settings: given.map((name) => settingOf(name, options[name])),
  };
}
