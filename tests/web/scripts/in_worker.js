// Calls a function of another script in a worker. Import maps do not reach workers, so that script is a bundle.
export function call(script, name, ...values) {
  const worker = new Worker(import.meta.url, { type: "module" });
  worker.postMessage([script, name, values]);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => ("error" in data ? reject(data.error) : resolve(data.result));
    worker.onerror = (event) => reject(new Error(event.message));
  }).finally(() => worker.terminate());
}

if (!globalThis.document) {
  addEventListener("message", async ({ data: [script, name, values] }) => {
    try {
      postMessage({ result: await (await import(`./${script}`))[name](...values) });
    } catch (error) {
      postMessage({ error });
    }
  });
}
