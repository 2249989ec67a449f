// The files that one attempt to load a model takes from servers, or from copies that the servers have confirmed.
import { readResponse, reading, sizeOf } from "./files.js";
import { fetchHead, fetchIfChanged, hasDirective, versionOf } from "./versions.js";

/** @import { Source } from "./files.js" */
/** @import { Download, ModelCache } from "./model_cache.js" */
/** @import { Meter } from "./progress.js" */
/** @import { Version } from "./versions.js" */

/**
 * The address of a file that is on a server, without the fragment, which neither a server nor a cache sees.
 * @param {Source} source
 */
export function remoteAddress(source) {
  return typeof source === "string" && /^https?:/.test(source) ? source.replace(/#.*/, "") : undefined;
}

export class Downloads {
  /** @type {Map<string, Download>} By address. */
  files = new Map();
  #cache;
  #allowsHttpCache;
  #signal;

  /**
   * @param {ModelCache | undefined} cache
   * @param {boolean} allowsHttpCache
   * @param {AbortSignal | undefined} signal
   */
  constructor(cache, allowsHttpCache, signal) {
    this.#cache = cache;
    this.#allowsHttpCache = allowsHttpCache;
    this.#signal = signal;
  }

  /**
   * @param {string} address
   * @param {Meter} meter
   */
  read(address, meter) {
    return reading(address, async () => {
      const copy = await this.#cache?.find(address);
      const init = this.#init(address, copy?.label.version);
      let response = await fetchIfChanged(address, copy?.label.version, init);
      if (!response) {
        const bytes = await copy?.read(meter);
        if (copy && bytes) return this.#add(address, { label: copy.label, bytes, copy: "exists" });
        response = await fetch(address, init);
      }
      // A copy that is known to be outdated or withdrawn must not serve offline, even if this download fails.
      if (copy && (response.ok || [401, 403, 404, 410].includes(response.status))) await this.#cache?.remove(address);
      const version = versionOf(response); // Now, since it may depend on the time.
      const bytes = await readResponse(response, meter);
      const mustRevalidate = hasDirective(response, "no-cache", "must-revalidate");
      const label = { stamp: `${Date.now()} ${Math.random()}`, size: bytes.length, version, mustRevalidate };
      return this.#add(address, { label, bytes, copy: hasDirective(response, "no-store") ? "forbidden" : "wanted" });
    });
  }

  /**
   * Tells the meter the size of a file that is still to be read.
   * @param {string} address
   * @param {Meter} meter
   */
  async measure(address, meter) {
    const response = await fetchHead(address, { signal: this.#signal });
    if (response?.ok) meter(0, sizeOf(response));
  }

  /**
   * Whether the server has other content by now for a file that was read. A signed address may have expired
   * meanwhile, so that a failure counts as no.
   * @param {string} address
   */
  async hasChanged(address) {
    const file = this.files.get(address);
    if (!file) return false;
    try {
      const response = await fetchIfChanged(address, file.label.version, this.#init(address, file.label.version));
      if (!response) return false;
      // The bytes decide, since the servers behind one address may each have tags of their own.
      const bytes = await readResponse(response);
      return bytes.length !== file.bytes.length || bytes.some((byte, index) => byte !== file.bytes[index]);
    } catch {
      return false;
    }
  }

  /**
   * The browser's own cache is of use where ours is missing, or where it alone sees another origin's ETag. It must ask
   * the server too ("no-cache"), or it would guess for how long each file stays fresh.
   * @param {string} address
   * @param {Version | undefined} known
   * @returns {RequestInit}
   */
  #init(address, known) {
    const needsHelp = !known?.tag && (!this.#cache || new URL(address).origin !== globalThis.origin);
    return { cache: this.#allowsHttpCache && needsHelp ? "no-cache" : "no-store", signal: this.#signal };
  }

  /**
   * @param {string} address
   * @param {Download} download
   */
  #add(address, download) {
    this.files.set(address, download);
    return download.bytes;
  }
}
