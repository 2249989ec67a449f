// The application that test_bundles.py bundles.
import { InferenceSession, Tensor, env } from "ortlite";

// Gives the warnings, and the sum of the output's bit patterns.
export async function upscale(model, settings) {
  const warnings = [];
  console.warn = (text) => warnings.push(text);
  Object.assign(env.wasm, settings);
  const session = await InferenceSession.create(model);
  const values = Float32Array.from({ length: 256 * 256 }, (_, index) => (index % 97) / 97);
  const results = await session.run({ picture: new Tensor(values, [1, 1, 256, 256]) });
  const { data, dims } = results[session.outputNames[0]];
  await session.release();
  return { warnings, dims, bits: new Uint32Array(data.buffer).reduce((sum, bits) => sum + bits, 0) };
}
