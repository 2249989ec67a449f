// Between images and tensors, with the options and the formulas of onnxruntime-web:
//   to a tensor:  value = (pixel + bias) / mean
//   to an image:  pixel = (value - bias) * mean
import { quoted } from "./error.js";
import { pixelsOf } from "./pixels.js";
import { HalfArray } from "./types.js";

/** @import { ImageSource } from "./pixels.js" */
/** @import { PlainTensor } from "./values.js" */

/**
 * @typedef {"RGB" | "RGBA" | "BGR" | "RBG"} ImageFormat
 * @typedef {"NCHW" | "NHWC"} ImageTensorLayout
 *
 * @typedef {object} Normalization Each is one number, or those of red, green, blue and perhaps alpha in this order.
 * @property {number | readonly number[]} [mean] The scale: by default 255, but 1 for a tensor of uint8.
 * @property {number | readonly number[]} [bias] By default 0.
 *
 * @typedef {object} FromImageOptions
 * @property {ImageFormat} [tensorFormat] By default "RGB".
 * @property {ImageTensorLayout} [tensorLayout] By default "NCHW".
 * @property {"float32" | "uint8"} [dataType] By default "float32".
 * @property {number} [resizedWidth] By default the image's own.
 * @property {number} [resizedHeight]
 * @property {Normalization} [norm] value = (pixel + bias) / mean
 * @property {ImageFormat} [format] That of a plain `{ data, width, height }`; by default "RGBA".
 * @property {number} [width] onnxruntime's. It has no effect, there as here.
 * @property {number} [height]
 *
 * @typedef {object} ToImageOptions
 * @property {ImageFormat} [format] That of the tensor. By default "RGB", or grey if it has one channel.
 * @property {ImageTensorLayout} [tensorLayout] By default "NCHW".
 * @property {Normalization} [norm] pixel = (value - bias) * mean
 */

/**
 * @template {string} Choice
 * @param {string} name
 * @param {Choice | undefined} value
 * @param {Choice[]} choices The first is the default.
 */
function chosen(name, value, choices) {
  if (choices.includes(value ?? choices[0])) return value ?? choices[0];
  throw new TypeError(`the option ${name} must be ${choices.map(quoted).join(" or ")}, not ${quoted(String(value))}`);
}

/**
 * The mean and the bias of red, green, blue and alpha.
 * @param {Normalization | undefined} norm
 * @param {string} type
 */
function normalizationOf(norm, type) {
  if (typeof (norm ?? {}) !== "object") throw new TypeError("the option norm must be { mean, bias }");
  /** @type {(name: "mean" | "bias", usual: number) => number[]} */
  const byColor = (name, usual) => {
    const given = norm?.[name] ?? usual;
    const values = typeof given === "number" ? Array(4).fill(given) : Array.from(given);
    if (![3, 4].includes(values.length) || !values.every(Number.isFinite)) {
      throw new TypeError(`norm.${name} must be a number, or an array of 3 or 4, not ${quoted(String(given))}`);
    }
    return [...values, usual].slice(0, 4);
  };
  return { means: byColor("mean", type === "uint8" ? 1 : 255), biases: byColor("bias", 0) };
}

/**
 * A channel of a pixel lies at `channel * channelStride + pixel * pixelStride`.
 * @param {ImageTensorLayout} layout
 * @param {number} channels
 * @param {number} pixels
 */
function stridesOf(layout, channels, pixels) {
  return layout === "NCHW" ? { channelStride: pixels, pixelStride: 1 } : { channelStride: 1, pixelStride: channels };
}

/**
 * @param {ImageSource} image
 * @param {FromImageOptions} options
 * @returns {Promise<PlainTensor>}
 */
export async function tensorOfImage(image, options) {
  const type = chosen("dataType", options.dataType, ["float32", "uint8"]);
  const layout = chosen("tensorLayout", options.tensorLayout, ["NCHW", "NHWC"]);
  const colors = chosen("tensorFormat", options.tensorFormat, ["RGB", "RGBA", "BGR", "RBG"]);
  const format = chosen("format", options.format, ["RGBA", "RGB", "BGR", "RBG"]);
  const { means, biases } = normalizationOf(options.norm, type);
  if (means.slice(0, colors.length).includes(0)) throw new RangeError("norm.mean is the divisor, and cannot be 0");
  for (const name of /** @type {const} */ (["resizedWidth", "resizedHeight"])) {
    const size = options[name] ?? 1;
    if (!Number.isSafeInteger(size) || size < 1) {
      throw new TypeError(`the option ${name} must be a whole number from 1 up, not ${quoted(String(size))}`);
    }
  }

  const pending = pixelsOf(image, format, options);
  // Without a pause, in which the caller might fill an ImageData anew.
  const { data: rgba, width, height } = pending instanceof Promise ? await pending : pending;
  const [channels, pixels] = [colors.length, width * height];
  const { channelStride, pixelStride } = stridesOf(layout, channels, pixels);
  const values = new (type === "uint8" ? Uint8ClampedArray : Float32Array)(channels * pixels);
  for (let channel = 0; channel < channels; ++channel) {
    const color = "RGBA".indexOf(colors[channel]);
    const [mean, bias, first] = [means[color], biases[color], channel * channelStride];
    for (let pixel = 0; pixel < pixels; ++pixel) {
      values[first + pixel * pixelStride] = (rgba[4 * pixel + color] + bias) / mean;
    }
  }
  const data = values instanceof Float32Array ? values : new Uint8Array(values.buffer);
  return { type, data, dims: layout === "NCHW" ? [1, channels, height, width] : [1, height, width, channels] };
}

/**
 * @param {PlainTensor} tensor
 * @returns {ArrayLike<number>}
 */
function numbersOf({ type, data }) {
  const numbers = /** @type {Float32Array<ArrayBuffer>} */ (data);
  if (type === "float16" && HalfArray) return new HalfArray(numbers.buffer, numbers.byteOffset, numbers.length);
  if (["float32", "float64", "uint8"].includes(type)) return numbers;
  const types = `float32, float64${HalfArray ? ", float16" : ""} or uint8`;
  throw new TypeError(`an image needs a tensor of ${types}, not of ${type}`);
}

/**
 * @param {PlainTensor} tensor
 * @param {ToImageOptions} options
 * @returns {ImageData}
 */
export function imageDataOf(tensor, options) {
  const layout = chosen("tensorLayout", options.tensorLayout, ["NCHW", "NHWC"]);
  const colors = chosen("format", options.format, ["RGB", "RGBA", "BGR", "RBG"]);
  const { means, biases } = normalizationOf(options.norm, tensor.type);
  const values = numbersOf(tensor);
  const { dims } = tensor;
  const [channels, height, width] = layout === "NCHW" ? dims.slice(-3) : [dims[dims.length - 1], ...dims.slice(-3)];
  const allowed = options.format ? [colors.length] : [1, 3, 4];
  if (![3, 4].includes(dims.length) || dims.includes(0) || !allowed.includes(channels)) {
    const count = allowed.join(" or ");
    const shape = layout === "NCHW" ? `${count}, height, width` : `height, width, ${count}`;
    throw new RangeError(`an image in ${layout} needs the dims [batch, ${shape}], not [${dims.join(", ")}]`);
  }

  const pixels = width * height;
  const { channelStride, pixelStride } = stridesOf(layout, channels, pixels);
  const data = new Uint8ClampedArray(4 * pixels).fill(255);
  for (let channel = 0; channel < colors.length; ++channel) {
    const color = "RGBA".indexOf(colors[channel]);
    const [mean, bias, first] = [means[color], biases[color], channels === 1 ? 0 : channel * channelStride];
    for (let pixel = 0; pixel < pixels; ++pixel) {
      data[4 * pixel + color] = (values[first + pixel * pixelStride] - bias) * mean;
    }
  }
  return globalThis.ImageData ? new ImageData(data, width, height) : { data, width, height, colorSpace: "srgb" };
}
