// Runs and times case folders, as tests/python/check.py describes them.
import { InferenceSession, OrtliteError, env } from "ortlite";
import { formatNpy, parseNpy } from "./site/npy.js";
import { read, sourceOf } from "./site/src/files.js";

async function feedsOf(folder, names) {
  const feed = async (name) => [name, parseNpy(await read(sourceOf(`${folder}/${name}.npy`)))];
  return Object.fromEntries(await Promise.all(names.map(feed)));
}

async function base64(blob) {
  return btoa(Array.from(new Uint8Array(await blob.arrayBuffer()), (byte) => String.fromCharCode(byte)).join(""));
}

// Gives each output as a .npy file.
async function outcomeOf(session, feeds) {
  const results = Object.entries(await session.run(feeds));
  return { outputs: await Promise.all(results.map(async ([name, tensor]) => [name, await base64(formatNpy(tensor))])) };
}

// Gives the outputs, or the message of the refusal.
export async function runCase(folder, inputs, options) {
  let session;
  try {
    session = await InferenceSession.create(`${folder}/model.onnx`, options);
    return await outcomeOf(session, await feedsOf(folder, inputs));
  } catch (error) {
    if (!(error instanceof OrtliteError) || error.kind === "internal") throw error;
    return { refusal: error.message };
  } finally {
    await session?.release();
  }
}

export async function runCases(cases, wasm) {
  Object.assign(env.wasm, wasm);
  const outcomes = [];
  for (const [folder, inputs, options] of cases) outcomes.push(await runCase(folder, inputs, options));
  return outcomes;
}

const timed = new Map(); // By the count of threads.

// Gives the outputs of the first run.
export async function loadForTiming(folder, wasm) {
  Object.assign(env.wasm, wasm);
  await timed.get(wasm.numThreads)?.session.release();
  const [session, feeds] = [await InferenceSession.create(`${folder}/model.onnx`), await feedsOf(folder, ["x"])];
  timed.set(wasm.numThreads, { session, feeds });
  return outcomeOf(session, feeds);
}

export async function timeOneRun(threads) {
  const { session, feeds } = timed.get(threads);
  const start = performance.now();
  await session.run(feeds);
  return performance.now() - start;
}
