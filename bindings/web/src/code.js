// Finds and compiles ortlite.wasm, once for all sessions and workers.
import { env } from "./env.js";
import { OrtliteError, messageOf } from "./error.js";
import { read, sourceOf } from "./files.js";

/** @type {Promise<WebAssembly.Module> | undefined} */
let compiled;

function wasmFile() {
  const { wasmBinary, wasmPaths } = env.wasm;
  if (typeof wasmPaths === "string") return wasmBinary ?? `${wasmPaths.replace(/([^/])$/, "$1/")}ortlite.wasm`;
  return wasmBinary ?? wasmPaths?.wasm ?? new URL("./ortlite.wasm", import.meta.url);
}

async function compile() {
  const source = sourceOf(wasmFile());
  if (typeof source === "string" && source.startsWith("http")) {
    // Only then does a browser keep its machine code for the next visit. It insists on the right content type.
    const module = await WebAssembly.compileStreaming(fetch(source)).catch(() => undefined);
    if (module) return module;
  }
  const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (await read(source));
  return WebAssembly.compile(bytes).catch((error) => {
    const needs = "It must be whole, and needs WebAssembly with SIMD and exceptions";
    throw new OrtliteError("unsupported", `cannot compile ortlite.wasm: ${messageOf(error)}. ${needs}`);
  });
}

export function compiledCode() {
  compiled ??= compile().catch((error) => {
    compiled = undefined; // The network may be back next time.
    throw error;
  });
  return compiled;
}
