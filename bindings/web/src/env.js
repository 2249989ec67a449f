/** Settings for all sessions. Each session reads them when it is created. */
export const env = {
  /**
   * @type {{
   *   proxy?: boolean,
   *   wasmPaths?: string | { wasm?: string | URL },
   *   wasmBinary?: ArrayBufferLike | Uint8Array,
   *   numThreads?: number,
   *   simd?: boolean,
   *   initTimeout?: number,
   * }}
   * `proxy` is the default of the option `worker`. `wasmPaths` is the folder of ortlite.wasm, or its own address, and
   * `wasmBinary` its content. The others are onnxruntime's, and have no effect.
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
