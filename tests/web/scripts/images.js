// Each function is a test, which runs on a page, in a worker and under Node. test_images.py writes the files.
import { Tensor } from "ortlite";
import { fails, same } from "./assert.js";

// Three wide and two high. The red of pixel n is 10 n, its green one more and its blue two more.
const [WIDTH, HEIGHT] = [3, 2];
const plane = (offset) => [0, 10, 20, 30, 40, 50].map((red) => red + offset);
const [RED, GREEN, BLUE] = [plane(0), plane(1), plane(2)];
const RGBA = RED.flatMap((red) => [red, red + 1, red + 2, 255]);
const BYTES = { dataType: "uint8" };

const hasCanvas = Boolean(globalThis.OffscreenCanvas);
const plain = (values = RGBA, width = WIDTH) => ({ data: Uint8ClampedArray.from(values), width, height: HEIGHT });
const imageData = () => new ImageData(plain().data, WIDTH);
const element = (src) => Object.assign(new Image(), { src });
const facts = ({ type, dims, data }) => [type, dims, data];

function painted(canvas) {
  canvas.getContext("2d").putImageData(imageData(), 0, 0);
  return canvas;
}

async function everyKind() {
  if (!hasCanvas) return [plain()];
  const canvas = painted(new OffscreenCanvas(WIDTH, HEIGHT));
  const images = [plain(), imageData(), canvas, await createImageBitmap(canvas), await canvas.convertToBlob()];
  images.push("images/ramp.png", new URL("images/ramp.png", import.meta.url));
  if (!globalThis.document) return images;
  const visible = painted(Object.assign(document.createElement("canvas"), { width: WIDTH, height: HEIGHT }));
  // The element has not loaded yet, and its box has another size than its pixels.
  return [...images, visible, visible.toDataURL(), Object.assign(element("images/ramp.png"), { width: 90 })];
}

export async function takesEveryKindOfImage() {
  const values = Float32Array.from([...RED, ...GREEN, ...BLUE], (value) => value / 255);
  for (const image of await everyKind()) same(facts(await Tensor.fromImage(image)), ["float32", [1, 3, 2, 3], values]);
  if (hasCanvas) {
    const frame = new VideoFrame(painted(new OffscreenCanvas(WIDTH, HEIGHT)), { timestamp: 0 });
    same((await Tensor.fromImage(frame)).data, values);
    frame.close();
  }
  if (globalThis.document) same((await Tensor.fromImage("images/red.svg", BYTES)).data, [255, 0, 0]);
}

export async function ordersChannels() {
  const of = async (options, image = plain()) => facts(await Tensor.fromImage(image, { ...BYTES, ...options }));
  same(await of({ tensorFormat: "BGR" }), ["uint8", [1, 3, 2, 3], [...BLUE, ...GREEN, ...RED]]);
  same(await of({ tensorFormat: "RBG" }), ["uint8", [1, 3, 2, 3], [...RED, ...BLUE, ...GREEN]]);
  same(await of({ tensorFormat: "RGBA", tensorLayout: "NHWC" }), ["uint8", [1, 2, 3, 4], RGBA]);
  const reversed = plain(RED.flatMap((red) => [red + 2, red + 1, red]));
  same(await of({ format: "BGR", tensorFormat: "RGBA", tensorLayout: "NHWC" }, reversed), [
    "uint8",
    [1, 2, 3, 4],
    RGBA,
  ]);
  const clear = [9, 8, 7, 0, 200, 100, 50, 1];
  same((await of({ tensorFormat: "RGBA", tensorLayout: "NHWC", resizedWidth: 1 }, plain(clear, 1)))[2], clear);
}

export async function normalizesByColor() {
  const image = plain([10, 20, 30, 51, 10, 20, 30, 51], 1);
  const of = async (options) => {
    const { data, size } = await Tensor.fromImage(image, Object.freeze({ tensorLayout: "NHWC", ...options }));
    return data.slice(0, size / 2);
  };
  same(await of({ norm: { mean: 2 } }), [5, 10, 15]);
  same(await of({ norm: { bias: 245 } }), Float32Array.of(1, 265 / 255, 275 / 255));
  const norm = { mean: [1, 2, 4], bias: [-1, -2, -3] };
  same(await of({ norm, tensorFormat: "BGR" }), [6.75, 9, 9]);
  same(await of({ norm, tensorFormat: "RGBA" }), Float32Array.of(9, 9, 6.75, 0.2));
  same(await of({ ...BYTES, norm: { mean: [1, 0.01, 7], bias: [-20, 0, 3] } }), [0, 255, 5]);
}

export async function readsPixelsBeforeTheyChange() {
  const canvas = hasCanvas && painted(new OffscreenCanvas(WIDTH, HEIGHT));
  const images = canvas ? [plain(), canvas] : [plain()];
  const tensors = images.map((image) => Tensor.fromImage(image, BYTES));
  images[0].data.fill(0);
  if (canvas) canvas.getContext("2d").reset();
  for (const tensor of tensors) same((await tensor).data, [...RED, ...GREEN, ...BLUE]);
}

export async function scalesAndDoesNotCrop() {
  if (!hasCanvas) return fails(() => Tensor.fromImage(plain(), { resizedWidth: 9 }), "unsupported", "needs a canvas");
  for (const image of await everyKind()) {
    const { dims, data } = await Tensor.fromImage(image, { ...BYTES, resizedWidth: 30, resizedHeight: 20 });
    same(dims, [1, 3, 20, 30]);
    // The corners, where a sharpening filter overshoots.
    same([data[0] < 8, Math.abs(data[29] - 20) < 8, Math.abs(data[599] - 50) < 8], [true, true, true]);
    const mean = await Tensor.fromImage(image, { ...BYTES, resizedWidth: 1 });
    same([mean.dims, Math.abs(mean.data[0] - 10) < 6, Math.abs(mean.data[1] - 40) < 6], [[1, 3, 2, 1], true, true]);
  }
}

export async function makesImages() {
  for (const tensorLayout of ["NCHW", "NHWC"]) {
    for (const format of ["RGB", "RGBA", "BGR", "RBG"]) {
      for (const dataType of ["float32", "uint8"]) {
        const tensor = await Tensor.fromImage(plain(), { tensorFormat: format, tensorLayout, dataType });
        const image = tensor.toImageData({ format, tensorLayout });
        same([image.width, image.height, image.data], [WIDTH, HEIGHT, RGBA]);
        same(!hasCanvas || image instanceof ImageData, true);
      }
    }
  }
  const of = (values, dims, options) => new Tensor("float32", values, dims).toImageData(options).data;
  same(of([-1, 0, 3], [3, 1, 1], { norm: { mean: 100, bias: -1 } }), [0, 100, 255, 255]);
  same(of([0.2, 1], [2, 1, 1, 1]), [51, 51, 51, 255]);
  same(of([0, 1, 0, 0.2], [1, 4, 1, 1]), [0, 255, 0, 255]);
  same(of([0, 1, 0, 0.2], [1, 4, 1, 1], { format: "RGBA" }), [0, 255, 0, 51]);
  const half = new Tensor("float16", Uint16Array.of(0x3c00), [1, 1, 1]);
  if (globalThis.Float16Array) same(half.toImageData().data, [255, 255, 255, 255]);
  else await fails(() => half.toImageData(), "TypeError", "not of float16");
}

export async function namesWhatIsWrong() {
  const from = (options, image = plain()) => Tensor.fromImage(image, options);
  for (const name of ["tensorFormat", "tensorLayout", "dataType", "format", "resizedWidth", "resizedHeight", "norm"]) {
    await fails(() => from({ [name]: "wrong" }), "TypeError", `the option ${name} must be`);
  }
  await fails(() => from({ resizedWidth: 0 }), "TypeError", "from 1 up");
  await fails(() => from({ norm: { bias: [1, 2] } }), "TypeError", "norm.bias");
  await fails(() => from({ norm: { mean: 0 } }), "RangeError", "cannot be 0");
  await fails(() => from({}, null), "TypeError", "but got Null");
  await fails(() => from({ format: "RGB" }), "RangeError", "need 18 bytes");
  await fails(() => from({}, { data: new Uint8Array(4) }), "TypeError", "width and height");
  const flat = new Tensor("float32", [1, 2, 3]);
  await fails(() => flat.toImageData(), "RangeError", "not [3]");
  await fails(() => flat.reshape([1, 3, 1, 1]).toDataURL({ format: "RGBA" }), "RangeError", "[batch, 4, height");
  await fails(() => new Tensor("int64", [1], [1, 1, 1]).toImageData(), "TypeError", "not of int64");
  if (!hasCanvas) return fails(() => from({}, "images/ramp.png"), "unsupported", "needs a canvas");

  await fails(() => from({}, "images/missing.png"), "io", "404");
  await fails(() => from({}, "index.html"), "invalid", 'index.html" is no image');
  await fails(() => from({ resizedWidth: 2 ** 20, resizedHeight: 2 ** 20 }), "out-of-memory", "1048576");
  const closed = await createImageBitmap(imageData());
  closed.close();
  await fails(() => from({}, closed), "RangeError", "closed");
  if (globalThis.document) await fails(() => from({}, element("images/missing.png")), "io", "missing.png");
}

// Not tests by themselves.
export const addressOf = (values, dims) => new Tensor("uint8", values, dims).toDataURL({ tensorLayout: "NHWC" });
export const refusesForeign = (address) => fails(() => Tensor.fromImage(element(address)), "io", "crossOrigin");
