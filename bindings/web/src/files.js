// Where models and their data come from.
import { OrtliteError, messageOf, quoted } from "./error.js";
import { node } from "./node.js";
import { bytesOf, classOf } from "./types.js";

/** @import { Meter } from "./progress.js" */

/**
 * @typedef {string | URL | Blob | ArrayBufferLike | ArrayBufferView} File A string is an address, or in Node a path.
 * @typedef {string | Blob | Uint8Array} Source A file in a form that a worker can take. An address is absolute.
 */

/**
 * @param {File} file
 * @returns {Source}
 */
export function sourceOf(file) {
  if (typeof file === "string") {
    if (node && !/^(https?|file|data|blob):/i.test(file)) return node.urls.pathToFileURL(file).href;
    return new URL(file, globalThis.document?.baseURI ?? globalThis.location?.href).href;
  }
  if (file instanceof URL) return file.href;
  if (ArrayBuffer.isView(file)) return bytesOf(file);
  if (classOf(file).endsWith("ArrayBuffer")) return new Uint8Array(/** @type {ArrayBuffer} */ (file));
  if (["Blob", "File"].includes(classOf(file))) return /** @type {Blob} */ (file);
  throw new TypeError(`a file must be an address, a Blob or bytes, but got ${classOf(file)}`);
}

/**
 * Finds or starts a file of the package by `import.meta.url`, which bundles of other formats than ES modules lack.
 * @template T
 * @param {string} name
 * @param {() => T} locate
 */
export function locating(name, locate) {
  try {
    return locate();
  } catch (error) {
    const needs = "A bundle must be an ES module (esbuild's --format=esm), and workers need the page's own origin";
    throw new OrtliteError("unsupported", `cannot use ${name} beside the script: ${messageOf(error)}. ${needs}`);
  }
}

/**
 * @template T
 * @param {string} name
 * @param {() => Promise<T>} action
 */
export async function reading(name, action) {
  try {
    return await action();
  } catch (error) {
    const kind = error instanceof RangeError ? "out-of-memory" : "io";
    throw new OrtliteError(kind, `cannot read ${quoted(name)}: ${quoted(messageOf(error)).slice(1, -1)}`);
  }
}

/**
 * @param {Source} source
 * @returns {string | undefined}
 */
export function nameOf(source) {
  return typeof source === "string" ? source : Reflect.get(source, "name");
}

/**
 * @param {ReadableStream<Uint8Array> | null} stream
 * @param {number | undefined} size What is expected, and dropped if more comes.
 * @param {Meter} [meter]
 */
export async function readStream(stream, size, meter) {
  const reader = stream?.getReader();
  let bytes = new Uint8Array(size ?? 0);
  let loaded = 0;
  for (;;) {
    meter?.(loaded, loaded <= (size ?? -1) ? size : undefined);
    const chunk = (await reader?.read())?.value;
    if (!chunk) break;
    if (loaded + chunk.length > bytes.length) {
      const larger = new Uint8Array(Math.ceil(1.5 * loaded) + chunk.length);
      larger.set(bytes.subarray(0, loaded));
      bytes = larger;
    }
    bytes.set(chunk, loaded);
    loaded += chunk.length;
  }
  meter?.(loaded, loaded);
  return bytes.subarray(0, loaded);
}

/**
 * The size of the body. Across origins its encoding is usually hidden, so that this may be the compressed size.
 * @param {Response} response
 */
export function sizeOf({ headers }) {
  const length = headers.get("content-length") ?? "";
  const isPlain = (headers.get("content-encoding") ?? "identity") === "identity";
  return isPlain && /^\d+$/.test(length) ? Number(length) : undefined;
}

/**
 * @param {Response} response
 * @param {Meter} [meter]
 */
export function readResponse(response, meter) {
  if (!response.ok) throw new Error(`the server answered ${response.status} ${response.statusText}`.trim());
  return readStream(response.body, sizeOf(response), meter);
}

/**
 * @param {Source} source
 * @param {Meter} [meter]
 * @returns {Promise<Uint8Array>}
 */
export function read(source, meter) {
  /** @param {Uint8Array} bytes */
  const atOnce = (bytes) => {
    meter?.(bytes.length, bytes.length);
    return bytes;
  };
  return reading(nameOf(source) ?? "a Blob", async () => {
    if (ArrayBuffer.isView(source)) return atOnce(source);
    if (typeof source !== "string") return readStream(source.stream(), source.size, meter);
    if (node && source.startsWith("file:")) return atOnce(await node.files.readFile(new URL(source)));
    return readResponse(await fetch(source), meter);
  });
}

/**
 * The parts of a relative path, without "." and "..", or nothing if it leads outside its folder.
 * @param {string} path
 */
function partsOf(path) {
  if (path.startsWith("/")) return undefined;
  const parts = [];
  for (const part of path.split("/")) {
    if (part !== "..") {
      if (part !== "" && part !== ".") parts.push(part);
    } else if (parts.pop() === undefined) {
      return undefined;
    }
  }
  return parts;
}

/**
 * A model hub's cache links a model and its data into one folder of blobs. Other links may not lead outside.
 * @param {URL} data
 * @param {string} model
 */
async function isLinkedOutside(data, model) {
  if (!node || data.protocol !== "file:") return false;
  const { files, urls } = node;
  /** @param {URL} file */
  const real = async (file) => urls.pathToFileURL(await reading(file.href, () => files.realpath(file))).href;
  const target = await real(data);
  const folders = [await real(new URL(".", model)), new URL(".", await real(new URL(model))).href];
  return !folders.some((folder) => target.startsWith(folder.replace(/\/?$/, "/")));
}

/**
 * The file that a model means by `location`: among those given, or else beside the model.
 * @param {string} location
 * @param {Source} model
 * @param {[path: string, source: Source][]} given
 */
export async function findExternal(location, model, given) {
  const parts = partsOf(location);
  const found = given.find(([path]) => path === location || (parts && partsOf(path)?.join("/") === parts.join("/")));
  if (found) return found[1];
  if (!parts?.length) {
    throw new OrtliteError("invalid", `the external data location ${quoted(location)} is outside the model's folder`);
  }
  if (typeof model !== "string" || /^(data|blob):/.test(model)) {
    const remedy = "which must be given too, as externalData";
    throw new OrtliteError("invalid", `the model's weights are in the file ${quoted(location)}, ${remedy}`);
  }
  // Escaped, a name cannot spell another host, a query or a way up.
  const address = new URL(parts.map(encodeURIComponent).join("/"), model);
  if (await isLinkedOutside(address, model)) {
    const link = `the external data location ${quoted(location)} is a link`;
    throw new OrtliteError("invalid", `${link} that leads outside the model's folder`);
  }
  return address.href;
}
