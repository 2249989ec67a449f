// Chooses one of the modules, finds it and compiles it, once for all sessions and workers.
import { env } from "./env.js";
import { OrtliteError, messageOf } from "./error.js";
import { locating, read, sourceOf } from "./files.js";

/** @import { File } from "./files.js" */

// A module whose only function makes three vectors with i8x16.splat, and passes them to f32x4.relaxed_madd.
const RELAXED_SAMPLE = "AGFzbQEAAAABBQFgAAF7AwIBAAoTAREAQQD9D0EA/Q9BAP0P/YUCCw==";

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

function hasRelaxedSimd() {
  return WebAssembly.validate(Uint8Array.from(atob(RELAXED_SAMPLE), (byte) => byte.charCodeAt(0)));
}

/**
 * @param {unknown} paths
 * @returns {paths is string | URL}
 */
function isFolder(paths) {
  return typeof paths === "string" || paths instanceof URL;
}

/** @param {boolean} relaxed */
function fileOf(relaxed) {
  const { wasmPaths } = env.wasm;
  if (isFolder(wasmPaths))
    return `${String(wasmPaths).replace(/([^/])$/, "$1/")}ortlite${relaxed ? "-relaxed" : ""}.wasm`;
  // Bundlers look for these very expressions.
  return locating("ortlite.wasm", () =>
    relaxed ? new URL("./ortlite-relaxed.wasm", import.meta.url) : new URL("./ortlite.wasm", import.meta.url),
  );
}

/** @param {File} file */
async function compileFile(file) {
  const source = sourceOf(file);
  if (typeof source === "string" && source.startsWith("http")) {
    // Only then does a browser keep its machine code for the next visit. It insists on the right content type.
    const module = await WebAssembly.compileStreaming(fetch(source)).catch(() => undefined);
    if (module) return module;
  }
  const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (await read(source));
  return WebAssembly.compile(bytes).catch((error) => {
    const needs = "It must be whole, and needs WebAssembly with SIMD, atomics and exceptions";
    throw new OrtliteError("unsupported", `cannot compile ortlite.wasm: ${messageOf(error)}. ${needs}`);
  });
}

async function compile() {
  const { wasmBinary, wasmPaths, simd } = env.wasm;
  const named = wasmBinary ?? (isFolder(wasmPaths) ? undefined : wasmPaths?.wasm);
  if (named) return compileFile(named);
  if (simd === "relaxed" && !hasRelaxedSimd()) {
    throw new OrtliteError("unsupported", 'env.wasm.simd is "relaxed", but this WebAssembly has no relaxed SIMD');
  }
  if (simd === "fixed" || !hasRelaxedSimd()) return compileFile(fileOf(false));
  return compileFile(fileOf(true)).catch(async (error) => {
    if (simd === "relaxed") throw error;
    // A site may hold only the module that runs everywhere.
    const module = await compileFile(fileOf(false));
    console.warn(`ortlite goes on without relaxed SIMD: ${messageOf(error)}`);
    return module;
  });
}

export function compiledCode() {
  compiled ??= compile().catch((error) => {
    compiled = undefined; // The network may be back next time.
    throw error;
  });
  return compiled;
}
