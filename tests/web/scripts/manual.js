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
