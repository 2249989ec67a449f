// The examples of docs/web.md.
import * as ort from "ortlite";
import { same } from "./assert.js";

export async function runsTheExample() {
  const session = await ort.InferenceSession.create("examples/upscale.onnx");
  const picture = new ort.Tensor("float32", new Float32Array(16).fill(0.5), [1, 1, 4, 4]);
  const results = await session.run({ picture });
  const { data, dims } = results[session.outputNames[0]];
  await session.release();
  same([dims, data.length], [[1, 1, 8, 8], 64]);
}

export async function showsProgress() {
  const bar = {};
  const session = await ort.InferenceSession.create("examples/upscale.onnx", {
    onProgress: ({ loaded, total }) => (bar.value = total ? loaded / total : 0),
    signal: AbortSignal.timeout(60_000),
  });
  await session.release();
  same(bar.value, 1);
}

export async function convertsImages() {
  if (!globalThis.document) return;
  const photo = new ImageData(4, 4);
  const context = document.createElement("canvas").getContext("2d");
  const pixels = await ort.Tensor.fromImage(photo, { resizedWidth: 224, resizedHeight: 224 }); // [1, 3, 224, 224]
  context.putImageData(pixels.toImageData(), 0, 0);
  same(pixels.dims, [1, 3, 224, 224]);
  same(context.getImageData(0, 0, 1, 1).data, [0, 0, 0, 255]);
}
