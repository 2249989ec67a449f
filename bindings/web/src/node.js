// Node's modules, without an import that a bundler would try to follow.

/**
 * @typedef {object} Port
 * @property {(message: unknown, transfer?: ArrayBuffer[]) => void} postMessage
 * @property {(event: string, listener: (value: any) => void) => void} on
 *
 * @typedef {Port & { ref(): void, unref(): void, terminate(): void }} Thread
 *
 * @typedef {object} Node
 * @property {{ readFile(file: URL): Promise<Uint8Array>, realpath(file: URL): Promise<string> }} files
 * @property {{ pathToFileURL(path: string): URL }} urls
 * @property {{ availableParallelism(): number }} system
 * @property {{ Worker: new (file: URL, options: object) => Thread, parentPort: Port & { close(): void } }} threads
 */

const builtin = Reflect.get(globalThis, "process")?.getBuiltinModule;

/** @type {Node | undefined} Undefined in a browser. */
export const node = builtin && {
  files: builtin("node:fs/promises"),
  urls: builtin("node:url"),
  system: builtin("node:os"),
  threads: builtin("node:worker_threads"),
};
