// Each function is a test, which runs under Node and in an isolated page of Chromium, in a page or process of its own.
import { InferenceSession, Tensor, env } from "ortlite";
import { fails, same } from "./assert.js";

const { prototype } = globalThis.Worker ?? globalThis.process.getBuiltinModule("node:worker_threads").Worker;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const ones = (size) => ({ x: new Tensor(new Float32Array(size * size).fill(1), [size, size]) });

async function square(session, size) {
  const { data } = (await session.run(ones(size))).y;
  same([data.length, data.every((sum) => sum === size), data.buffer instanceof ArrayBuffer], [size * size, true, true]);
}

// Gives the helpers that are alive. `change` may replace what each is started with.
function watchHelpers(change = (start) => start) {
  const alive = new Set();
  const { postMessage, terminate } = prototype;
  prototype.postMessage = function (start) {
    alive.add(this);
    postMessage.call(this, change(start));
  };
  prototype.terminate = function () {
    alive.delete(this);
    terminate.call(this);
  };
  return alive;
}

function watchWarnings() {
  const warnings = [];
  console.warn = (text) => warnings.push(text);
  return warnings;
}

export async function sessionsShareHelpersUntilTheLastIsReleased() {
  const [alive, warnings] = [watchHelpers(), watchWarnings()];
  const sessions = [];
  for (const [threads, helpers] of [
    [1, 0],
    [3, 2],
    [2, 2],
  ]) {
    env.wasm.numThreads = threads;
    sessions.push(await InferenceSession.create("models/square.onnx"));
    same(alive.size, helpers);
  }
  for (const session of sessions) await square(session, 200);
  for (const session of sessions) {
    same(alive.size, 2);
    await square(session, 100);
    await session.release();
  }
  same([alive.size, warnings], [0, []]);
}

export async function takesSeveralThreadsByDefault() {
  const alive = watchHelpers();
  const cores = globalThis.process?.getBuiltinModule("node:os").availableParallelism() ?? navigator.hardwareConcurrency;
  env.wasm.numThreads = 0;
  await square(await InferenceSession.create("models/square.onnx"), 200); // Node must end although it is not released.
  same([alive.size > 0, alive.size < Math.min(cores, 4)], [cores > 1, true]);
}

export async function runsWhileTheMemoryGrows() {
  env.wasm.numThreads = 2;
  for (const worker of [false, true]) {
    const session = await InferenceSession.create("models/square.onnx", { worker });
    for (const size of [64, 300, 700, 1100, 64]) await square(session, size);
    await session.release();
  }
}

// Every thread then throws.
export async function aTimeoutEndsAllThreads() {
  env.wasm.numThreads = 3;
  const session = await InferenceSession.create("models/square.onnx");
  for (let round = 0; round < 3; ++round) {
    await fails(() => session.run(ones(3000), { timeout: 30 }), "cancelled", "");
    await square(session, 200);
  }
}

export async function goesOnIfAHelperDoesNotStart() {
  const warnings = watchWarnings();
  const alive = watchHelpers((start) => ({ ...start, code: null }));
  env.wasm.numThreads = 3;
  const session = await InferenceSession.create("models/square.onnx");
  await square(session, 200);
  await session.release();
  same([warnings.length, warnings[0].includes("fewer threads"), alive.size], [1, true, 0]);
}

// A stack at the start of the memory has room for a helper's waiting, but not for a kernel.
export async function aCrashInAHelperEndsTheRun() {
  let isCramped = true;
  const alive = watchHelpers((start) => (isCramped ? { ...start, stack: 256 } : start));
  env.wasm.numThreads = 2;
  const broken = await InferenceSession.create("models/square.onnx");
  const runOften = async () => {
    for (let round = 0; round < 1000; ++round) await square(broken, 400);
  };
  await fails(runOften, "internal", "created again");
  same(alive.size, 0);
  isCramped = false;
  await square(await InferenceSession.create("models/square.onnx"), 200);
  await broken.release();
}

export async function idleHelpersSleep() {
  if (!globalThis.process) return; // A page cannot tell.
  env.wasm.numThreads = 2;
  await square(await InferenceSession.create("models/square.onnx"), 200);
  // V8 may still be compiling, so it waits for a quiet spell.
  for (let round = 0; round < 100; ++round) {
    const before = globalThis.process.cpuUsage();
    await pause(200);
    const { user, system } = globalThis.process.cpuUsage(before);
    if (user + system < 2000) return;
  }
  throw new Error("the process never rests");
}

// An engine has addresses for only about a hundred memories at once.
export async function givesItsMemoryBack() {
  env.wasm.numThreads = 2;
  for (let round = 0; round < 150; ++round) await (await InferenceSession.create("models/add.onnx")).release();
}
