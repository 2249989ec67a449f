// Runs and times case folders, as tests/python/check.py describes them.
import { InferenceSession, OrtliteError } from "ortlite";
import { formatNpy, parseNpy } from "./site/npy.js";
import { read, sourceOf } from "./site/src/files.js";

async function feedsOf(folder, names) {
  const feed = async (name) => [name, parseNpy(await read(sourceOf(`${folder}/${name}.npy`)))];
  return Object.fromEntries(await Promise.all(names.map(feed)));
}

async function base64(blob) {
  return btoa(Array.from(new Uint8Array(await blob.arrayBuffer()), (byte) => String.fromCharCode(byte)).join(""));
}

// Gives each output as a .npy file, or the message of the refusal.
export async function runCase(folder, inputs, options) {
  let session;
  try {
    session = await InferenceSession.create(`${folder}/model.onnx`, options);
    const results = Object.entries(await session.run(await feedsOf(folder, inputs)));
    return {
      outputs: await Promise.all(results.map(async ([name, tensor]) => [name, await base64(formatNpy(tensor))])),
    };
  } catch (error) {
    if (!(error instanceof OrtliteError) || error.kind === "internal") throw error;
    return { refusal: error.message };
  } finally {
    await session?.release();
  }
}

export async function runCases(cases) {
  const outcomes = [];
  for (const [folder, inputs, options] of cases) outcomes.push(await runCase(folder, inputs, options));
  return outcomes;
}

let timed;

export async function loadForTiming(folder) {
  await timed?.session.release();
  timed = { session: await InferenceSession.create(`${folder}/model.onnx`), feeds: await feedsOf(folder, ["x"]) };
}

export async function timeOneRun() {
  const start = performance.now();
  await timed.session.run(timed.feeds);
  return performance.now() - start;
}
