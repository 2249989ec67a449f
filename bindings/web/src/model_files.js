// Reads a model's graph and its external data, as they belong together. Either the servers confirm every file, or all
// come from the copies that one earlier load has left.
import { Downloads, remoteAddress } from "./downloads.js";
import { OrtliteError, quoted } from "./error.js";
import { findExternal, read } from "./files.js";
import { ModelCache } from "./model_cache.js";
import { Tally } from "./progress.js";
import { fetchHead } from "./versions.js";

/** @import { Source } from "./files.js" */
/** @import { Label } from "./model_cache.js" */
/** @import { LoadRequest } from "./options.js" */
/** @import { Meter, Watch } from "./progress.js" */

/**
 * @typedef {object} ModelFiles
 * @property {Uint8Array} file
 * @property {[location: string, bytes: Uint8Array][]} external
 * @property {() => Promise<void>} keep Caches them. It is called once the model has loaded, since only that shows that
 *   a file of unknown length is whole, and no error page.
 */

const FILES_AT_ONCE = 6;
const ATTEMPTS = 3;

/**
 * @template Item
 * @param {Item[]} items
 * @param {(item: Item) => Promise<unknown>} action
 */
async function forEachFile(items, action) {
  const queue = items.values();
  const lane = async () => {
    for (const item of queue) await action(item);
  };
  await Promise.all(Array.from({ length: FILES_AT_ONCE }, lane));
}

class ModelReader {
  #request;
  #watch;
  #locationsIn;
  #cache;
  #tally;
  #address;

  /**
   * @param {LoadRequest} request
   * @param {Watch} watch
   * @param {(graph: Uint8Array) => string[]} locationsIn
   * @param {ModelCache | undefined} cache
   */
  constructor(request, watch, locationsIn, cache) {
    this.#request = request;
    this.#watch = watch;
    this.#locationsIn = locationsIn;
    this.#cache = cache;
    this.#tally = new Tally(watch.onProgress);
    this.#address = remoteAddress(request.model);
  }

  async read() {
    const preferred = this.#request.cache === "prefer" ? await this.#fromCopies(() => true) : undefined;
    const files = preferred ?? (await this.#fromSources());
    this.#tally.finish();
    this.#watch.signal?.throwIfAborted();
    return files;
  }

  /** @returns {Promise<ModelFiles>} */
  async #fromSources() {
    for (let attempt = 0; attempt < ATTEMPTS; ++attempt) {
      const downloads = new Downloads(this.#cache, this.#request.cache !== false, this.#watch.signal);
      let files;
      try {
        files = await this.#gather((source, meter) => {
          const address = remoteAddress(source);
          return address ? downloads.read(address, meter) : read(source, meter);
        }, downloads);
      } catch (error) {
        const copies = downloads.files.size === 0 && (await this.#whileOffline());
        if (copies) return copies;
        throw error;
      }
      // A new release may have come out between the graph and its data.
      if (this.#address && downloads.files.size > 1 && (await downloads.hasChanged(this.#address))) continue;
      return { ...files, keep: async () => this.#cache?.keep(downloads.files) };
    }
    throw new OrtliteError("io", `${quoted(this.#address ?? "")} keeps changing while its external data is read`);
  }

  async #whileOffline() {
    const [address, { signal }] = [this.#address, this.#watch];
    if (!address || !(await this.#cache?.manifestOf(address))) return undefined;
    // To a page, a refusal without CORS headers looks like a missing network, but for a request of this mode.
    if ((await fetchHead(address, { mode: "no-cors", signal })) || signal?.aborted) return undefined;
    const files = await this.#fromCopies((label) => !label.mustRevalidate);
    if (files) console.warn(`ortlite cannot reach ${quoted(address)}, and takes the copy that it has kept`);
    return files;
  }

  /**
   * @param {(label: Label) => boolean} mayServe
   * @returns {Promise<ModelFiles | undefined>} Nothing unless every file is there.
   */
  async #fromCopies(mayServe) {
    const [model, cache] = [this.#address, this.#cache];
    const manifest = model && (await cache?.manifestOf(model));
    if (!manifest || !cache) return undefined;
    /** @type {Downloads["files"]} */
    const copies = new Map();
    const files = await this.#gather(async (source, meter) => {
      const address = remoteAddress(source) ?? "";
      const copy = address ? await cache.find(address) : undefined;
      const belongs = copy && copy.label.stamp === manifest.stamps[address] && mayServe(copy.label);
      const bytes = belongs && (await copy.read(meter));
      if (!bytes) throw new Error("no copy");
      copies.set(address, { label: copy.label, bytes, copy: "exists" });
      return bytes;
    }).catch(() => undefined);
    return files && { ...files, keep: () => cache.keep(copies) };
  }

  /**
   * @param {(source: Source, meter: Meter) => Promise<Uint8Array>} readFile
   * @param {Downloads} [downloads]
   * @returns {Promise<Omit<ModelFiles, "keep">>}
   */
  async #gather(readFile, downloads) {
    const { model, external } = this.#request;
    this.#tally.restart();
    const file = await readFile(model, this.#tally.addFile());
    const locations = this.#locationsIn(file);
    const sources = await Promise.all(locations.map((location) => findExternal(location, model, external)));
    const parts = Array.from(new Set(sources), (source) => ({ source, meter: this.#tally.addFile() }));
    // A file that waits for its turn would leave the total unknown until near the end.
    await forEachFile(this.#watch.onProgress ? parts.slice(FILES_AT_ONCE) : [], async ({ source, meter }) => {
      const address = remoteAddress(source);
      if (address) await downloads?.measure(address, meter);
    });
    const contents = new Map();
    await forEachFile(parts, async ({ source, meter }) => contents.set(source, await readFile(source, meter)));
    return { file, external: locations.map((location, index) => [location, contents.get(sources[index])]) };
  }
}

/**
 * @param {LoadRequest} request
 * @param {Watch} watch
 * @param {(graph: Uint8Array) => string[]} locationsIn Lists the external data that a graph names.
 */
export async function readModelFiles(request, watch, locationsIn) {
  const isRemote = [request.model, ...request.external.map(([, source]) => source)].some(remoteAddress);
  const cache = request.cache && isRemote ? await ModelCache.open() : undefined;
  return new ModelReader(request, watch, locationsIn, cache).read();
}
