// Compiled, but not run: the types must accept ordinary calls, and refuse wrong ones.
import ort, {
  clearModelCache,
  env,
  InferenceSession,
  OrtliteError,
  Tensor,
  type ErrorKind,
  type SessionOptions,
  type ValueMap,
} from "ortlite";

env.wasm.proxy = true;
const options: SessionOptions = { externalData: [{ path: "w", data: new Blob() }], graphOptimizationLevel: "all" };
const session: InferenceSession = await InferenceSession.create("model.onnx", options);
const ids = new Tensor("int64", new BigInt64Array(2), [1, 2]);
const results = await session.run({ [session.inputNames[0]]: ids, mask: new Tensor([true], [1]) }, { timeout: 5 });
export const dims: readonly number[] = results.y.dims;
export const scores = results.y.data as Float32Array;
export const list: readonly Tensor[] = (await session.run<Tensor[]>({}, ["list"])).list;
const classes = await session.run<ValueMap[]>({ x: { age: 30 }, y: new Map([[1n, "a"]]) });
export const probability = classes.probabilities[0].get("cat");
export const kind = (error: OrtliteError): ErrorKind => error.kind;

ort.env.logLevel = "error";
const theirs: ort.InferenceSession.SessionOptions = { externalData: [new File([], "w"), new URL("file:///w")] };
const feeds: ort.InferenceSession.FeedsType = { ids };
const outputs: InferenceSession.ReturnType = await (await ort.InferenceSession.create("m.onnx", theirs)).run(feeds);
export const type: ort.Tensor.Type = outputs.y.type;

env.modelCache = "prefer";
await clearModelCache();
await InferenceSession.create("model.onnx", {
  cache: false,
  signal: AbortSignal.timeout(1),
  onProgress: ({ loaded, total }) => console.log(loaded / (total ?? Infinity)),
});

const imageOptions: ort.TensorFromUrlOptions = { tensorFormat: "BGR", norm: { mean: [1, 2, 3], bias: -1 } };
const picture: Tensor = await Tensor.fromImage("cat.png", imageOptions);
await Tensor.fromImage(new Image(), { resizedWidth: 2, resizedHeight: 2, tensorLayout: "NHWC", dataType: "uint8" });
await Tensor.fromImage(new OffscreenCanvas(1, 1));
await Tensor.fromImage({ data: new Uint8Array(3), width: 1, height: 1 }, { format: "RGB" });
export const shown: [ImageData, string] = [picture.toImageData({ format: "BGR" }), picture.toDataURL()];

// @ts-expect-error
await Tensor.fromImage("cat.png", { tensorLayout: "CHW" });
// @ts-expect-error
await InferenceSession.create("model.onnx", { cache: "always" });
// @ts-expect-error
new Tensor("float33", []);
// @ts-expect-error
await session.run({ x: 1 });
// @ts-expect-error
await InferenceSession.create("model.onnx", { memory: "little" });
// @ts-expect-error
ids.dims = [2];
