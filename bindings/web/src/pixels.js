// Gets the pixels of any kind of image, on a page or in a worker. Node has no canvas, and takes only plain pixels.
import { OrtliteError, messageOf, quoted } from "./error.js";
import { nameOf, read, sourceOf } from "./files.js";
import { classOf } from "./types.js";

/**
 * @typedef {{ data: Uint8ClampedArray | Uint8Array, width: number, height: number }} Pixels Row by row, with a byte for
 *   each channel, as in an ImageData.
 * @typedef {Exclude<CanvasImageSource, SVGImageElement>} Drawable
 * @typedef {ImageData | Pixels | Drawable | string | URL | Blob} ImageSource A string is an address.
 * @typedef {{ resizedWidth?: number, resizedHeight?: number }} Resizing
 */

// The members that hold the size of each kind's own pixels. An element's `width` is that of its box on the page.
/** @type {Record<string, string[]>} */
const SIZES = {
  HTMLCanvasElement: ["width", "height"],
  HTMLImageElement: ["naturalWidth", "naturalHeight"],
  HTMLVideoElement: ["videoWidth", "videoHeight"],
  ImageBitmap: ["width", "height"],
  OffscreenCanvas: ["width", "height"],
  VideoFrame: ["displayWidth", "displayHeight"],
};

/** @param {string} task */
function needCanvas(task) {
  if (!globalThis.OffscreenCanvas && !globalThis.document) {
    throw new OrtliteError("unsupported", `${task} needs a canvas; give { data, width, height } of the final size`);
  }
}

/**
 * @param {number} width
 * @param {number} height
 */
function createContext(width, height) {
  const canvas = globalThis.OffscreenCanvas ? new OffscreenCanvas(1, 1) : document.createElement("canvas");
  Object.assign(canvas, { width, height });
  const context = /** @type {CanvasRenderingContext2D | null} */ (
    canvas.getContext("2d", { willReadFrequently: true })
  );
  if (!context) throw new OrtliteError("out-of-memory", `the browser refused a canvas of ${width} by ${height}`);
  return context;
}

/**
 * @param {Drawable} image
 * @param {Resizing} resizing
 * @returns {Pixels}
 */
function draw(image, { resizedWidth, resizedHeight }) {
  const [ownWidth, ownHeight] = SIZES[classOf(image)].map((member) => Reflect.get(image, member));
  if (!ownWidth || !ownHeight) throw new RangeError(`the ${classOf(image)} is empty, closed or not loaded yet`);
  const [width, height] = [resizedWidth ?? ownWidth, resizedHeight ?? ownHeight];
  const context = createContext(width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(image, 0, 0, width, height);
  try {
    return context.getImageData(0, 0, width, height);
  } catch (error) {
    if (Object(error).name !== "SecurityError") {
      throw new OrtliteError("out-of-memory", `cannot read ${width} by ${height} pixels: ${messageOf(error)}`);
    }
    const remedy = 'Set crossOrigin="anonymous", and let its server allow CORS';
    throw new OrtliteError("io", `the browser hides the pixels of an image from another origin. ${remedy}`);
  }
}

/**
 * @param {HTMLImageElement} image
 * @param {Resizing} resizing
 */
async function drawWhenLoaded(image, resizing) {
  await image.decode().catch(() => {
    // Browsers also refuse to decode a very large image ahead of its drawing.
    if (!image.naturalWidth) throw new OrtliteError("io", `cannot load the image ${quoted(image.src)}`);
  });
  return draw(image, resizing);
}

/**
 * @param {string | Blob} source
 * @param {Resizing} resizing
 */
async function decode(source, resizing) {
  needCanvas("decoding an image");
  const bytes = /** @type {Uint8Array<ArrayBuffer>} */ (await read(source));
  const bitmap = await createImageBitmap(new Blob([bytes])).catch(() => undefined);
  if (bitmap) {
    try {
      return draw(bitmap, resizing);
    } finally {
      bitmap.close();
    }
  }
  if (globalThis.Image && typeof source === "string") {
    // Only an element can draw an SVG.
    const image = Object.assign(new Image(), { crossOrigin: "anonymous", src: source });
    await image.decode().catch(() => {});
    if (image.naturalWidth) return draw(image, resizing);
  }
  throw new OrtliteError("invalid", `${quoted(nameOf(source) ?? "the Blob")} is no image that the browser can decode`);
}

/**
 * @param {Pixels} pixels
 * @param {string} format
 * @returns {Pixels}
 */
function toRgba({ data, width, height }, format) {
  if (![width, height].every((size) => Number.isSafeInteger(size) && size > 0)) {
    throw new TypeError(`the width and height of an image must be whole numbers from 1 up, not ${width} and ${height}`);
  }
  const count = width * height;
  if (data.length !== count * format.length) {
    const needs = `${width} by ${height} pixels of ${format} need ${count * format.length} bytes`;
    throw new RangeError(`${needs}, but the image has ${data.length}`);
  }
  if (format === "RGBA") return { data, width, height };
  const rgba = new Uint8Array(4 * count).fill(255);
  for (let channel = 0; channel < format.length; ++channel) {
    const color = "RGBA".indexOf(format[channel]);
    for (let pixel = 0; pixel < count; ++pixel) rgba[4 * pixel + color] = data[pixel * format.length + channel];
  }
  return { data: rgba, width, height };
}

/**
 * @param {Pixels} pixels
 * @param {Resizing} resizing
 */
function resize({ data, width, height }, resizing) {
  const { resizedWidth = width, resizedHeight = height } = resizing;
  // A canvas would round the colors of whatever is not opaque.
  if (resizedWidth === width && resizedHeight === height) return { data, width, height };
  needCanvas("resizing an image");
  const context = createContext(width, height);
  context.putImageData(new ImageData(new Uint8ClampedArray(data), width, height), 0, 0);
  return draw(context.canvas, resizing);
}

/**
 * The pixels as RGBA. What can change, as a canvas or a video, is read before this returns.
 * @param {any} image
 * @param {string} format That of plain pixels. The browser's images are always RGBA.
 * @param {Resizing} resizing
 * @returns {Pixels | Promise<Pixels>}
 */
export function pixelsOf(image, format, resizing) {
  const kind = classOf(image);
  if (kind === "HTMLImageElement") return drawWhenLoaded(image, resizing);
  if (Object.hasOwn(SIZES, kind)) return draw(image, resizing);
  if (["String", "URL", "Blob", "File"].includes(kind)) {
    return decode(/** @type {string | Blob} */ (sourceOf(image)), resizing);
  }
  if (["Uint8ClampedArray", "Uint8Array"].includes(classOf(image?.data))) {
    return resize(toRgba(image, kind === "ImageData" ? "RGBA" : format), resizing);
  }
  const kinds = "an ImageData of bytes, an ImageBitmap, an image or video element, a canvas, a Blob or an address";
  throw new TypeError(`an image must be ${kinds}, but got ${kind}`);
}
