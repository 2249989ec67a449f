// What test_downloads.py does on a page or in Node.
import { InferenceSession, clearModelCache, env } from "ortlite";

export { clearModelCache };

// `stop` says what the callback does once half of a data file has come: "abort" or "throw".
export async function load(model, { stop, modelCache = true, ...options }) {
  const [progress, warnings, controller] = [[], [], new AbortController()];
  console.warn = (text) => warnings.push(text);
  env.modelCache = modelCache;
  const onProgress = ({ loaded, total }) => {
    progress.push([loaded, total ?? null]);
    if (stop === "abort" && loaded > 1000) controller.abort();
    if (stop === "throw" && loaded > 1000) throw new SyntaxError("from the callback");
  };
  if (stop === "before") controller.abort();
  try {
    const file = Array.isArray(model) ? Uint8Array.from(model) : model;
    const session = await InferenceSession.create(file, { onProgress, signal: controller.signal, ...options });
    controller.abort(); // Too late to have an effect.
    const { y } = await session.run({});
    await session.release();
    return { y: [...y.data], progress, warnings };
  } catch (error) {
    return { failure: `${error.kind ?? error.name}: ${error.message}`, progress, warnings };
  }
}

export async function storedFiles() {
  const requests = await (await caches.open("ortlite-files")).keys();
  return requests.map(({ url }) => url.replace(/.*\//, "")).sort();
}

export async function damageCopies() {
  const cache = await caches.open("ortlite-files");
  for (const request of await cache.keys()) {
    await cache.put(request, new Response("x", { headers: (await cache.match(request)).headers }));
  }
}

export function advanceClock(days) {
  const { now } = Date;
  Date.now = () => now() + days * 24 * 60 * 60 * 1000;
}

// As on an insecure page, and as in a sandboxed frame.
export function loseCacheStorage(throws) {
  const get = () => {
    if (throws) throw new DOMException("sandboxed", "SecurityError");
  };
  Object.defineProperty(globalThis, "caches", { get, configurable: true });
}
