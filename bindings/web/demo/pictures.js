// Between pictures and tensors.
import { element } from "./elements.js";

/**
 * Each turns a channel's value from 0 to 255 into what a model takes.
 * @type {Record<string, (value: number, channel: number) => number>}
 */
export const NORMALIZATIONS = {
  "0 to 1": (value) => value / 255,
  "-1 to 1": (value) => value / 127.5 - 1,
  ImageNet: (value, channel) => (value / 255 - [0.485, 0.456, 0.406, 0][channel]) / [0.229, 0.224, 0.225, 1][channel],
  "0 to 255": (value) => value,
};

/**
 * Which axes hold a picture, if the shape can be one.
 * @param {readonly (number | string)[]} shape
 */
export function pictureAxes(shape) {
  const first = shape.length - 3;
  if (first < 0 || first > 1) return undefined;
  /** @param {number} axis */
  const holdsChannels = (axis) => [1, 3, 4].includes(/** @type {number} */ (shape[axis]));
  if (holdsChannels(first)) return { channel: first, row: first + 1, column: first + 2 };
  if (holdsChannels(first + 2)) return { channel: first + 2, row: first, column: first + 1 };
  return undefined;
}

/**
 * The sizes of the first picture in a tensor, and where each of its values lies.
 * @param {readonly number[]} dims
 */
function layoutOf(dims) {
  const axes = pictureAxes(dims);
  if (!axes || dims.includes(0)) return undefined;
  const [channels, height, width] = [dims[axes.channel], dims[axes.row], dims[axes.column]];
  /** @type {(pixel: number, channel: number) => number} */
  const place = (pixel, channel) =>
    axes.channel < axes.row ? channel * height * width + pixel : pixel * channels + channel;
  return { channels, height, width, place };
}

/**
 * The picture stretched to `dims`.
 * @param {ImageBitmap} picture
 * @param {readonly number[]} dims
 * @param {string} normalization
 */
export function pixelsOf(picture, dims, normalization) {
  const layout = layoutOf(dims);
  if (!layout || (dims.length === 4 && dims[0] !== 1)) {
    throw new Error(`a picture needs a shape like 1, 3, height, width or 1, height, width, 3, not ${dims.join(", ")}`);
  }
  const { channels, height, width, place } = layout;
  const context = /** @type {CanvasRenderingContext2D} */ (element("canvas", { width, height }).getContext("2d"));
  context.imageSmoothingQuality = "high";
  context.drawImage(picture, 0, 0, width, height);
  const { data } = context.getImageData(0, 0, width, height);
  const values = new Array(channels * height * width);
  for (let pixel = 0; pixel < height * width; ++pixel) {
    const rgba = data.subarray(4 * pixel);
    const shown = channels === 1 ? [Math.round(0.299 * rgba[0] + 0.587 * rgba[1] + 0.114 * rgba[2])] : rgba;
    for (let channel = 0; channel < channels; ++channel) {
      values[place(pixel, channel)] = NORMALIZATIONS[normalization](shown[channel], channel);
    }
  }
  return /** @type {number[]} */ (values);
}

/**
 * The first picture in a tensor, with `least` as black and `most` as white; nothing if it has no such shape.
 * @param {ArrayLike<number | bigint>} values
 * @param {readonly number[]} dims
 * @param {{ least: number, most: number }} range
 */
export function canvasOf(values, dims, { least, most }) {
  const layout = layoutOf(dims);
  if (!layout || Math.min(layout.width, layout.height) < 8 || Math.max(layout.width, layout.height) > 8192) return;
  const { channels, height, width, place } = layout;
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < height * width; ++pixel) {
    for (let color = 0; color < 3; ++color) {
      const value = Number(values[place(pixel, channels === 1 ? 0 : color)]);
      image.data[4 * pixel + color] = (255 * (value - least)) / (most - least);
    }
  }
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}
