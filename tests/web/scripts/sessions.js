// Each function is a test, which runs under Node and in Chromium, with and without a worker. models.py has the models.
import ort, { InferenceSession, Tensor } from "ortlite";
import { fails, same } from "./assert.js";
import { read, sourceOf } from "./site/src/files.js";

const bytesOf = async (name) => new Uint8Array(await read(sourceOf(`models/${name}`)));
const floats = (...values) => new Tensor("float32", values);
const count = (value) => new Tensor("int64", [value]);

async function using(model, options, body) {
  const session = await InferenceSession.create(typeof model === "string" ? `models/${model}` : model, options);
  try {
    return await body(session);
  } finally {
    await session.release();
  }
}

const addsWeights = async (session) => same((await session.run({ x: floats(1, 1) })).y.data, [2, 3]);

export async function takesModelsInEveryForm(options) {
  const bytes = await bytesOf("add.onnx");
  const padded = Uint8Array.of(9, 9, 9, ...bytes, 9);
  const address = new URL("models/add.onnx", import.meta.url);
  for (const model of [address, bytes, bytes.buffer, padded.subarray(3, -1), new Blob([bytes])]) {
    await using(model, options, addsWeights);
  }
  const session = await InferenceSession.create(padded.buffer, 3, bytes.length, options);
  await addsWeights(session);
  await session.release();
  await fails(() => InferenceSession.create(7, options), "TypeError", "Number");
}

export async function describesTheModel(options) {
  await using("add.onnx", options, (session) => {
    same([session.inputNames, session.outputNames], [["x"], ["y"]]);
    same(session.inputMetadata, [{ name: "x", kind: "tensor", isTensor: true, type: "float32", shape: ["width"] }]);
    same(session.outputMetadata[0].shape, [2]);
  });
}

export async function overridesADefault(options) {
  await using("add.onnx", options, async (session) => {
    same((await session.run({ x: floats(1, 1), w: floats(5, 6) })).y.data, [6, 7]);
  });
}

export async function fetchesChosenTensors(options) {
  await using("add.onnx", options, async (session) => {
    const feeds = { x: floats(1, 2) };
    same((await session.run(feeds, ["negated"])).negated.data, [-1, -2]);
    const y = floats(0, 0);
    const results = await session.run(feeds, { y, negated: null }, { logSeverityLevel: 3 });
    same([results.y === y, y.data, Object.keys(results)], [true, [2, 4], ["y", "negated"]]);
    await fails(() => session.run(feeds, { y: floats(0) }), "invalid", "float32 [1]");
    await fails(() => session.run(feeds, ["nothing"]), "invalid", "nothing");
    await fails(() => session.run(feeds, []), "TypeError", "empty");
    await fails(() => session.run(feeds, "negated"), "TypeError", "array of names");
  });
}

export async function passesEveryKindOfValue(options) {
  await using("kinds.onnx", options, async (session) => {
    const results = await session.run({
      integers: new Tensor("int64", BigInt64Array.of(2n ** 63n - 1n, -(2n ** 53n) - 1n)),
      texts: new Tensor("string", ["", "\ufeffgrüße \0 😀"], [2, 1]),
      flags: new Tensor("bool", Uint8Array.of(0, 1, 2)),
      halves: new Tensor("float16", Uint16Array.of(0x3c00, 0xc000)),
      nibbles: new Tensor("int4", Uint8Array.of(0xf1, 0x07), [3]),
      list: [floats(1), floats(2, 3)],
      maybe: null,
      ["__proto__"]: new Tensor("float32", [], [0, 3]),
    });
    same(results["integers 2"].data instanceof BigInt64Array, true);
    same(results["integers 2"].data, [2n ** 63n - 1n, -(2n ** 53n) - 1n]);
    same(
      [results["texts 2"].data, results["texts 2"].dims],
      [
        ["", "\ufeffgrüße \0 😀"],
        [2, 1],
      ],
    );
    same(results["flags 2"].data, [0, 1, 1]);
    same(new Uint16Array(results["halves 2"].data.buffer), [0x3c00, 0xc000]);
    same([results["nibbles 2"].data, results["nibbles 2"].size], [[0xf1, 0x07], 3]);
    same(
      results["list 2"].map((tensor) => tensor.data),
      [[1], [2, 3]],
    );
    same(results["maybe 2"], null);
    same(results["__proto__ 2"].dims, [0, 3]);
  });
}

export async function takesAndGivesMaps(options) {
  await using("maps.onnx", options, async (session) => {
    const facts = ({ kind, isTensor, type, keyType }) => [kind, isTensor, type, keyType];
    same(facts(session.inputMetadata[0]), ["map", false, "float32", "string"]);
    same(facts(session.outputMetadata[0]), ["mapSequence", false, "float32", "int64"]);
    for (const x of [{ b: 2, other: 9 }, new Map([["b", 2]])]) {
      const { y } = await session.run({ x });
      same([y.length, y[0].size, y[0].get(10n), y[0].get(20n)], [1, 2, 0, 2]);
    }
    await fails(() => session.run({ x: floats(1) }), "TypeError", "a Map or a plain object is needed");
    await fails(() => session.run({ x: [{ b: 2 }] }), "TypeError", "not Array");
    await fails(() => session.run({ x: { b: "two" } }), "TypeError", "of type string");
    await fails(() => session.run({ x: {} }, { y: floats(1) }), "invalid", "no tensor");
  });
  await using("map_kinds.onnx", options, async (session) => {
    const results = await session.run({
      one: { 7: "seven" },
      many: [
        { a: 1, b: 2 },
        { b: 4, a: 3 },
      ],
    });
    same([...results["one 2"]], [[7n, "seven"]]);
    same(results["many 2"].map(Object.fromEntries), [
      { a: 1, b: 2 },
      { a: 3, b: 4 },
    ]);
    same((await session.run({ one: new Map([[7, ""]]), many: [] }))["many 2"], []);
    await fails(() => session.run({ one: { "": "x" }, many: [] }), "TypeError", "of type string");
    await fails(() => session.run({ one: {}, many: [{ a: 1 }, { b: 1 }] }), "TypeError", "the same keys");
  });
}

export async function findsExternalData(options) {
  await using("external.onnx", options, addsWeights);
  await using("external_in_branch.onnx", options, addsWeights);
  const model = await bytesOf("external.onnx");
  const address = new URL("models/w%20%231%3F.data", import.meta.url);
  const data = new Uint8Array(Float32Array.of(1, 2).buffer);
  for (const file of [data, data.buffer, new Blob([data]), address]) {
    await using(model, { ...options, externalData: [{ path: "./w #1?.data", data: file }] }, addsWeights);
  }
  for (const file of [address.href, address, new File([data], "w #1?.data")]) {
    await using(model, { ...options, externalData: ["100%.data", file] }, addsWeights);
  }
  await fails(() => using(model, { ...options, externalData: { data } }), "TypeError", "must be an array");
  await fails(() => using(model, { ...options, externalData: [data] }), "TypeError", "{ path, data }");
  await fails(() => using(model, options), "invalid", '"w #1?.data"');
  const cut = [{ path: "w #1?.data", data: data.subarray(1) }];
  await fails(() => using(model, { ...options, externalData: cut }), "invalid", "truncated");
}

export async function keepsExternalDataInTheModelsFolder(options) {
  await fails(() => using("climbing.onnx", options), "invalid", "outside the model's folder");
  await fails(() => using("absolute.onnx", options), "invalid", "outside the model's folder");
  await fails(() => using("escaped.onnx", options), "io", "models/%252e%252e/secret.data");
  if (!globalThis.document) await fails(() => using("linked.onnx", options), "invalid", "is a link");
}

export async function namesWhatIsWrong(options) {
  await fails(() => using("missing.onnx", options), "io", "missing.onnx");
  await fails(() => using("../index.html", options), "invalid", 'index.html" is an HTML page');
  await fails(() => using(new Uint8Array(), options), "invalid", "empty");
  await fails(() => using("add.onnx", { ...options, conv: "fast" }), "TypeError", '"auto" or "direct"');
  await fails(() => using("add.onnx", { ...options, nodeLimit: 1 }), "unsupported", "nodes");
  await fails(() => using("add.onnx", { ...options, executionProviders: ["webgpu"] }), "unsupported", "webgpu");
  await using("add.onnx", { ...options, executionProviders: ["webgpu", { name: "wasm" }] }, async (session) => {
    await fails(() => session.run({ x: floats(1, 2, 3) }), "invalid", 'node "sum" (Sub)');
    await fails(() => session.run({ x: count(1) }), "invalid", "int64");
    await fails(() => session.run({}), "invalid", '"x"');
    await fails(() => session.run({ x: [1, 2] }), "TypeError", 'the input "x"');
    await fails(() => session.run(floats(1, 2)), "TypeError", "feeds");
    await addsWeights(session);
  });
}

export async function survivesRunningOutOfMemory(options) {
  await using("greedy.onnx", options, async (session) => {
    // Beyond one block; beyond the heap; and sizes whose low 32 bits are small.
    for (const floats of [2 ** 29 + 16, 2 ** 30 - 2 ** 20, 2 ** 30 + 1, 2 ** 32 + 1, 2 ** 50]) {
      await fails(() => session.run({ count: count(floats) }), "out-of-memory", "memory");
      same((await session.run({ count: count(3) })).y.data, [6]);
    }
  });
  await using("greedy.onnx", { ...options, memoryLimit: 1 << 20 }, (session) =>
    fails(() => session.run({ count: count(1 << 20) }), "out-of-memory", "memory limit"),
  );
}

export async function stopsAnEndlessLoop(options) {
  await using("endless.onnx", options, async (session) => {
    await fails(() => session.run({ rounds: count(2n ** 62n) }, { timeout: 50 }), "cancelled", "deadline");
    same((await session.run({ rounds: count(3) })).y.data, [3]);
  });
}

export async function releasesOnlyItsOwn(options) {
  const create = () => InferenceSession.create("models/add.onnx", options);
  const [first, second] = await Promise.all([create(), create()]);
  const results = await Promise.all([1, 2, 3].map((value) => first.run({ x: floats(value, value) })));
  await first.release();
  await first.release();
  await fails(() => first.run({ x: floats(1, 1) }), "invalid", "released");
  await addsWeights(second);
  await second.release();
  same(
    results.map(({ y }) => y.data[0]),
    [2, 3, 4],
  );
}

export async function takesOnnxruntimesSettings({ worker }) {
  Object.assign(ort.env.wasm, { proxy: worker, numThreads: 4, simd: true });
  ort.env.webgpu.powerPreference = ort.env.webgl.contextId = undefined;
  try {
    await using("add.onnx", { graphOptimizationLevel: "all", enableCpuMemArena: false }, addsWeights);
  } finally {
    ort.env.wasm = {};
  }
}
