// Tells whether a server still has the file that it gave before. It compares the headers of answers, and sends no
// If-None-Match or If-Modified-Since: across origins those need a preflight that many servers refuse, and the second
// misses a return to an older file.

/**
 * @typedef {object} Version
 * @property {string} tag What the server says to identify the content; empty if it says nothing of use.
 * @property {boolean} isReliable Whether other content would have another tag.
 */

// Reproducible builds and package archives give every file one date, in 1970, 1980 or 1985.
const OLDEST_TRUE_DATE = Date.UTC(2001, 0);
// A date counts whole seconds, so that a file which has just been written may change again without a sign. Where the
// server's clock is hidden, ours stands in for it.
const SETTLED_MS = 1000;
const CLOCK_ERROR_MS = 60_000;

/**
 * Whether the Cache-Control header has one of the directives.
 * @param {Response} response
 * @param {string[]} directives
 */
export function hasDirective({ headers }, ...directives) {
  const given = (headers.get("cache-control") ?? "").toLowerCase().split(",");
  return given.some((directive) => directives.includes(directive.trim()));
}

/**
 * @param {Response} response
 * @returns {Version}
 */
export function versionOf({ headers, url }) {
  // A tag holds for the file at the end of the redirections, whose query is often a signature that never repeats.
  const file = url.replace(/\?.*/, "");
  if (headers.get("etag")) return { tag: `${file} ${headers.get("etag")}`, isReliable: true };
  const modified = Date.parse(headers.get("last-modified") ?? "");
  if (!(modified >= OLDEST_TRUE_DATE)) return { tag: "", isReliable: false };
  const now = Date.parse(headers.get("date") ?? "") || Date.now() - CLOCK_ERROR_MS;
  return { tag: `${file} ${modified} ${headers.get("content-length")}`, isReliable: now - modified > SETTLED_MS };
}

/**
 * The headers alone; nothing if no answer comes.
 * @param {string} address
 * @param {RequestInit} init
 */
export function fetchHead(address, init) {
  return fetch(address, { ...init, method: "HEAD", cache: "no-store" }).catch(() => undefined);
}

/**
 * Gives no response if the server still has the known version.
 * @param {string} address
 * @param {Version | undefined} known
 * @param {RequestInit} init
 */
export async function fetchIfChanged(address, known, init) {
  /** @param {Response | undefined} response */
  const isKnown = (response) =>
    response?.ok && !hasDirective(response, "no-store") && versionOf(response).tag === known?.tag;
  if (!known?.isReliable) return fetch(address, init);
  if (isKnown(await fetchHead(address, init))) return undefined;
  // A signed address may allow no HEAD, and a server that compresses may answer it with other headers.
  const response = await fetch(address, init);
  if (!isKnown(response)) return response;
  response.body?.cancel().catch(() => {});
  return undefined;
}
