// For test_modules.py.
import { same } from "./assert.js";

// Runs a model with the package that lies in `folder`, and gives the warnings of this thread.
export async function warningsOfARun(folder, wasm, options) {
  const { InferenceSession, Tensor, env } = await import(`./${folder}/index.js`);
  const warnings = [];
  console.warn = (text) => warnings.push(text);
  Object.assign(env.wasm, wasm);
  const session = await InferenceSession.create("models/add.onnx", options);
  same((await session.run({ x: new Tensor("float32", [1, 1]) })).y.data, [2, 3]);
  await session.release();
  return warnings;
}

export async function forgetRelaxedSimd() {
  WebAssembly.validate = () => false;
}
