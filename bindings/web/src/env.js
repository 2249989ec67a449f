/** Settings for all sessions. Each session reads them when it is created. */
export const env = {
  /**
   * @type {{
   *   proxy?: boolean,
   *   wasmPaths?: string | { wasm?: string | URL },
   *   wasmBinary?: ArrayBufferLike | Uint8Array,
   *   numThreads?: number,
   *   simd?: boolean,
   * }}
   * `proxy` is the default of the option `worker`. `wasmPaths` is the folder of ortlite.wasm, or its own address, and
   * `wasmBinary` its content. The other two are onnxruntime's, and have no effect.
   */
  wasm: {},
};
