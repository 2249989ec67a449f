// The same application, where the bundler names the module's file. It is bundled as a plain script too.
import { upscale } from "./app.js";
import { env } from "ortlite";
import wasm from "ortlite/ortlite.wasm";

env.wasm.wasmPaths = { wasm };
globalThis.upscale = upscale;
