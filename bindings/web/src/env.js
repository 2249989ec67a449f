/** Settings for all sessions. Each session reads them when it is created. */
export const env = {
  /**
   * @type {{
   *   proxy?: boolean,
   *   wasmPaths?: string | URL | { wasm?: string | URL, mjs?: string | URL },
   *   wasmBinary?: ArrayBufferLike | Uint8Array,
   *   numThreads?: number,
   *   simd?: boolean | "fixed" | "relaxed",
   *   initTimeout?: number,
   * }}
   * `proxy` is the default of the option `worker`. `wasmPaths` is the folder of the modules, or the address of one, and
   * `wasmBinary` the content of one. `numThreads` is a session's count of threads, or 0 for the default. `simd` may
   * name the module; by default it is the fastest that the engine runs. `initTimeout` is onnxruntime's, and has no effect.
   */
  wasm: {},

  /** @type {import("./model_cache.js").CachePolicy} The default of the option `cache`. */
  modelCache: true,

  // onnxruntime's, which may be set and have no effect.
  logLevel: "warning",
  debug: false,
  /** @type {Record<string, unknown>} */
  webgl: {},
  /** @type {Record<string, unknown>} */
  webgpu: {},
};
