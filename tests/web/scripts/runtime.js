// Each function is a test, which runs under Node and in Chromium, in a page or process of its own.
import { InferenceSession, Tensor, env } from "ortlite";
import { fails, same } from "./assert.js";
import { parseNpy } from "./site/npy.js";
import { read, sourceOf } from "./site/src/files.js";

const pair = { x: new Tensor("float32", [1, 1]) };

// Lets `change` see the imports and replace the exports of each instance that is started.
function watchInstances(change) {
  const { instantiate } = WebAssembly;
  WebAssembly.instantiate = async (code, imports) => ({
    exports: change({ ...(await instantiate(code, imports)).exports }, imports),
  });
}

export async function makesTensors() {
  const tensor = new Tensor(Float32Array.of(1, 2, 3, 4), [2, 2]);
  same([tensor.type, tensor.size, tensor.location, tensor.reshape([4]).dims], ["float32", 4, "cpu", [4]]);
  same((await tensor.getData()) === tensor.data, true);
  same(
    [new Tensor(["a"]).type, new Tensor([true]).data, new Tensor(new Uint8ClampedArray(1)).type],
    ["string", [1], "uint8"],
  );
  same([new Tensor("int64", [1, 2n]).data, new Tensor("float64", [5], []).size], [[1n, 2n], 1]);
  await fails(() => new Tensor("float32", [1, 2], [3]), "RangeError", "[3]");
  await fails(() => new Tensor("float32", [1, 2], [-1, -2]), "TypeError", "dims");
  await fails(() => new Tensor("int64", Int32Array.of(1)), "TypeError", "BigInt64Array");
  await fails(() => new Tensor("uint8", [256]), "RangeError", "256");
  await fails(() => new Tensor("int32", [1.5]), "RangeError", "1.5 does not fit into int32");
  await fails(() => new Tensor("float32", [[1]]), "TypeError", "element 0");
  await fails(() => new Tensor("bfloat16", [1]), "TypeError", "Uint16Array");
  await fails(() => new Tensor("constructor", [1]), "TypeError", "no element type");
  await fails(() => new Tensor([1, 2]), "TypeError", "name it");
}

export async function readsNpyFiles() {
  const parse = async (name) => parseNpy(await read(sourceOf(`models/${name}.npy`)));
  for (const name of ["plain", "column_major", "big_endian"]) {
    const { dims, data } = await parse(name);
    same([dims, data], [[2, 3, 4], [...Array(24).keys()]]);
  }
  await fails(() => parse("cut"), "Error", "cut short");
  await fails(() => parse("objects"), "Error", "real numbers");
}

export async function findsItsCodeWhereItIsTold() {
  env.wasm.wasmPaths = "elsewhere";
  await fails(() => InferenceSession.create("models/add.onnx"), "io", "elsewhere/ortlite.wasm");
  env.wasm.wasmPaths = { wasm: "index.html" };
  await fails(() => InferenceSession.create("models/add.onnx"), "unsupported", "cannot compile");
  env.wasm.wasmPaths = "site/src/";
  const session = await InferenceSession.create("models/add.onnx", { worker: true });
  same((await session.run(pair)).y.data, [2, 3]); // Node must end although it is never released.
}

export async function aWorkerLeavesThePageFree() {
  const session = await InferenceSession.create("models/endless.onnx", { worker: true });
  const running = session.run({ rounds: new Tensor("int64", [2n ** 62n]) });
  await new Promise((resolve) => setTimeout(resolve, 100));
  await Promise.all([fails(() => running, "cancelled", "released"), session.release()]);
}

export async function sendsAWorkerOnlyTheView() {
  const session = await InferenceSession.create("models/add.onnx", { worker: true });
  const { prototype } = globalThis.Worker ?? globalThis.process.getBuiltinModule("node:worker_threads").Worker;
  const { postMessage } = prototype;
  let sent;
  prototype.postMessage = function (question) {
    sent = question.run.feeds[0][1].data.buffer.byteLength;
    postMessage.call(this, question);
  };
  const { y } = await session.run({ x: new Tensor(Float32Array.of(9, 1, 2, 9).subarray(1, 3)) });
  same([y.data, sent], [[2, 4], 8]);
}

export async function worksInVuesState() {
  // Vue's rule for what it wraps.
  const wraps = (value) => /^\[object (Object|Array)\]$/.test(Object.prototype.toString.call(value));
  const reactive = (value) =>
    wraps(value) ? new Proxy(value, { get: (...at) => reactive(Reflect.get(...at)) }) : value;
  const state = reactive({ session: await InferenceSession.create("models/add.onnx", { worker: true }), pair });
  same((await state.session.run(state.pair)).y.data, [2, 3]);
  await fails(() => state.session.run(reactive({ x: new Tensor(["a"]) })), "invalid", "string");
}

export async function startsAnewAfterATrap() {
  env.wasm.numThreads = 1;
  let trapping = false;
  const trapped =
    (exported) =>
    (...values) => {
      if (trapping) throw new WebAssembly.RuntimeError("unreachable");
      return exported(...values);
    };
  const wrap = ([name, value]) => [name, typeof value === "function" ? trapped(value) : value];
  watchInstances((exports) => Object.fromEntries(Object.entries(exports).map(wrap)));
  const broken = await InferenceSession.create("models/add.onnx");
  trapping = true;
  await fails(() => broken.run(pair), "internal", "unreachable");
  trapping = false;
  await fails(() => broken.run(pair), "internal", "created again");
  same((await (await InferenceSession.create("models/add.onnx")).run(pair)).y.data, [2, 3]);
  await broken.release();
}

// The heap only grows, and in steps. So each round moves enough that any leak of its arguments would show.
export async function memoryIsFlat() {
  let memory;
  env.wasm.numThreads = 1;
  watchInstances((exports, imports) => {
    ({ memory } = imports.env);
    return exports;
  });
  const [upscale, add] = [await read(sourceOf("examples/upscale.onnx")), await read(sourceOf("models/add.onnx"))];
  const session = await InferenceSession.create(upscale);
  const round = async (index) => {
    const [height, width] = [64 + (index % 40), 64 + (index % 7)];
    const picture = new Tensor(new Float32Array(height * width), [1, 1, height, width]);
    await session.run({ picture });
    await fails(() => session.run({ picture: picture.reshape([height * width]) }), "invalid", "picture");
    await (await InferenceSession.create(upscale)).release();
  };
  for (let index = 0; index < 280; ++index) await round(index);
  const settled = memory.buffer.byteLength;
  for (let index = 0; index < 1000; ++index) await round(index);
  same(memory.buffer.byteLength, settled);

  await session.release();
  const first = memory;
  for (let index = 0; index < 300; ++index) await (await InferenceSession.create(add)).release();
  same(memory === first, false);
}
