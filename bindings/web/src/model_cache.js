// Copies of downloaded files in the browser's Cache Storage. No failure here fails a load.
//
// One cache holds the files by their addresses. Each copy has a stamp that no other download shares. Another holds a
// manifest for each model: the stamps of the files that were last loaded together. So a graph and its external data
// are known to belong together, even if a write has failed or another tab has replaced one of them.
import { messageOf } from "./error.js";
import { readStream } from "./files.js";

/** @import { Meter } from "./progress.js" */
/** @import { Version } from "./versions.js" */

/**
 * True keeps a copy, and asks the server each time whether it is current. "prefer" takes a copy without asking.
 * @typedef {boolean | "prefer"} CachePolicy
 */

/**
 * @typedef {object} Label What is known of a downloaded file.
 * @property {string} stamp
 * @property {number} size
 * @property {Version} version
 * @property {boolean} mustRevalidate The server forbids its use while it cannot be asked.
 *
 * @typedef {{ label: Label, read(meter: Meter): Promise<Uint8Array | undefined> }} Copy
 * @typedef {{ label: Label, bytes: Uint8Array, copy: "exists" | "wanted" | "forbidden" }} Download
 * @typedef {{ used: number, stamps: Record<string, string> }} Manifest The stamps are by address.
 */

const FILES = "ortlite-files";
const MANIFESTS = "ortlite-manifests";
const LABEL_HEADER = "ortlite-label";

const UNUSED_MS = 30 * 24 * 60 * 60 * 1000;
// An address with a signature or a time in its query would otherwise leave a copy at each visit.
const MOST_QUERIES = 4;

/**
 * Cache Storage is missing in Node and on insecure pages, and throws in sandboxed frames and some private windows.
 * @template T
 * @param {() => Promise<T>} action
 */
async function ifPossible(action) {
  try {
    return await action();
  } catch {
    return undefined;
  }
}

/** Removes every copy of a model that ortlite has kept for this origin. Sessions are not affected. */
export async function clearModelCache() {
  const names = (await ifPossible(() => caches.keys())) ?? [];
  for (const name of [MANIFESTS, FILES]) if (names.includes(name)) await caches.delete(name);
}

export class ModelCache {
  #files;
  #manifests;

  /**
   * @param {Cache} files
   * @param {Cache} manifests
   */
  constructor(files, manifests) {
    this.#files = files;
    this.#manifests = manifests;
  }

  static open() {
    return ifPossible(async () => new ModelCache(await caches.open(FILES), await caches.open(MANIFESTS)));
  }

  /**
   * @param {string} address
   * @returns {Promise<Copy | undefined>} Its `read` gives nothing if it is damaged.
   */
  find(address) {
    return ifPossible(async () => {
      const response = await this.#files.match(address);
      if (!response) return undefined;
      /** @type {Label} */
      const label = JSON.parse(decodeURIComponent(response.headers.get(LABEL_HEADER) ?? ""));
      /** @param {Meter} meter */
      const read = async (meter) => {
        const bytes = await ifPossible(() => readStream(response.body, label.size, meter));
        return bytes?.length === label.size ? bytes : undefined;
      };
      return { label, read };
    });
  }

  /** @param {string} address */
  async remove(address) {
    await ifPossible(() => this.#files.delete(address));
  }

  /**
   * @param {string} model
   * @returns {Promise<Manifest | undefined>}
   */
  manifestOf(model) {
    return ifPossible(async () => (await this.#manifests.match(model))?.json());
  }

  /** @param {Map<string, Download>} downloads All of one model, by address. The first names its manifest. */
  async keep(downloads) {
    const files = [...downloads].filter(([, { copy }]) => copy !== "forbidden");
    if (files.length === 0) return;
    const [[model]] = files;
    const stamps = Object.fromEntries(files.map(([address, { label }]) => [address, label.stamp]));
    const added = files.filter(([, { copy }]) => copy === "wanted");
    try {
      // The manifest comes first, or another tab's sweep would take the files for orphans.
      await this.#manifests.put(model, new Response(JSON.stringify({ used: Date.now(), stamps })));
      if (added.length > 0) await this.#sweep();
      for (const [address, { label, bytes }] of added) {
        const headers = { [LABEL_HEADER]: encodeURIComponent(JSON.stringify(label)) };
        await this.#files.put(address, new Response(/** @type {Uint8Array<ArrayBuffer>} */ (bytes), { headers }));
      }
    } catch (error) {
      console.warn(`ortlite could not keep a copy of the model: ${messageOf(error)}`);
    }
  }

  /** Removes the models that are no longer used, and the files that no model names. */
  async #sweep() {
    const files = await this.#files.keys();
    const models = await Promise.all(
      (await this.#manifests.keys()).map(async ({ url }) => ({ used: 0, ...(await this.manifestOf(url)), url })),
    );
    const named = new Set();
    /** @type {Map<string, number>} */
    const queries = new Map();
    for (const { url, used, stamps } of models.sort((first, second) => second.used - first.used)) {
      const path = url.replace(/\?.*/, "");
      const count = (queries.get(path) ?? 0) + 1;
      queries.set(path, count);
      if (count > MOST_QUERIES || Date.now() - used > UNUSED_MS) await this.#manifests.delete(url);
      else for (const address of Object.keys(stamps ?? {})) named.add(address);
    }
    for (const { url } of files) if (!named.has(url)) await this.#files.delete(url);
  }
}
