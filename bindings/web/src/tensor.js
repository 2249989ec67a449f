import { quoted } from "./error.js";
import { imageDataOf, tensorOfImage } from "./images.js";
import { pngAddress } from "./png.js";
import { HalfArray, TYPE_NAMES, TYPES, byteCount, classOf } from "./types.js";

/** @import { FromImageOptions, ToImageOptions } from "./images.js" */
/** @import { ImageSource } from "./pixels.js" */
/** @import { TensorData, TensorType } from "./types.js" */
/** @typedef {TensorData | Uint8ClampedArray | readonly (number | bigint | boolean)[] | readonly string[]} Elements */

// The arrays that a type takes besides its own.
/** @type {Partial<Record<TensorType, string>>} */
const OTHER_ARRAYS = { uint8: "Uint8ClampedArray", float16: "Float16Array", int4: "Int8Array", int2: "Int8Array" };

/** @param {Elements} data */
function inferType(data) {
  if (Array.isArray(data) && typeof data[0] === "string") return "string";
  if (Array.isArray(data) && typeof data[0] === "boolean") return "bool";
  const type = TYPE_NAMES.find((name) => [TYPES[name].array?.name, OTHER_ARRAYS[name]].includes(classOf(data)));
  if (!type)
    throw new TypeError('the element type is not clear from the data; name it, as in new Tensor("float32", …)');
  return type;
}

/**
 * @param {TensorType} type
 * @param {readonly unknown[]} values
 * @returns {TensorData}
 */
function fromList(type, values) {
  const kinds = type === "string" ? ["string"] : ["number", "bigint", "boolean"];
  const wrong = values.findIndex((value) => !kinds.includes(typeof value));
  if (wrong >= 0) throw new TypeError(`element ${wrong} of a tensor of ${type} is of type ${typeof values[wrong]}`);
  if (type === "string") return /** @type {string[]} */ (values);
  if (type === "float16" && HalfArray) return HalfArray.from(values, Number);
  if (type === "float32") return Float32Array.from(values, Number);
  if (type === "float64") return Float64Array.from(values, Number);
  if (type === "bool") return Uint8Array.from(values, (value) => Number(Boolean(value)));

  const { array, bits } = TYPES[type];
  if (!type.includes("int") || bits < 8) throw new TypeError(`a tensor of ${type} needs a ${array.name}`);
  const integers = values.map((value) => {
    if (!Number.isInteger(Number(value))) throw new RangeError(`${value} does not fit into ${type}`);
    const integer = BigInt(/** @type {number} */ (value));
    if (integer !== (type.startsWith("u") ? BigInt.asUintN(bits, integer) : BigInt.asIntN(bits, integer))) {
      throw new RangeError(`${integer} does not fit into ${type}`);
    }
    return bits === 64 ? integer : Number(integer);
  });
  return Reflect.construct(array, [integers]);
}

/**
 * @param {TensorType} type
 * @param {Elements} data
 * @returns {TensorData}
 */
function dataOf(type, data) {
  if (Array.isArray(data)) return fromList(type, data);
  const wanted = TYPES[type].array?.name ?? "Array";
  if (![wanted, OTHER_ARRAYS[type]].includes(classOf(data))) {
    throw new TypeError(`a tensor of ${type} needs a ${wanted}, but got ${classOf(data)}`);
  }
  return /** @type {TensorData} */ (data);
}

/** @typedef {TensorType} Tensor.Type */

/** A dense row-major array. It refers to a typed array that it is given, and does not copy it. */
export class Tensor {
  /**
   * @overload
   * @param {TensorType} type
   * @param {Elements} data
   * @param {readonly number[]} [dims] One axis by default.
   */
  /**
   * @overload
   * @param {Elements} data
   * @param {readonly number[]} [dims]
   */
  /**
   * @param {TensorType | Elements} first
   * @param {Elements} [second]
   * @param {readonly number[]} [third]
   */
  constructor(first, second, third) {
    const named = typeof first === "string";
    const type = named ? first : inferType(first);
    if (!TYPE_NAMES.includes(type)) throw new TypeError(`there is no element type ${quoted(type)}`);
    const data = dataOf(type, /** @type {Elements} */ (named ? second : first));
    const dims = /** @type {readonly number[]} */ (named ? third : second) ?? [data.length];
    if (!Array.isArray(dims) || !dims.every((size) => Number.isSafeInteger(size) && size >= 0)) {
      throw new TypeError(`the dims must be an array of whole numbers from 0 up, not [${dims}]`);
    }
    const size = dims.includes(0) ? 0 : dims.reduce((product, length) => product * length, 1);
    const length = Array.isArray(data) ? size : byteCount(type, size) / data.BYTES_PER_ELEMENT;
    if (data.length !== length) {
      throw new RangeError(`a tensor of ${type} [${dims}] needs an array of ${length}, but got one of ${data.length}`);
    }
    /** @readonly @type {TensorType} */
    this.type = type;
    /** @readonly @type {TensorData} */
    this.data = data;
    /** @readonly @type {readonly number[]} */
    this.dims = [...dims];
    /** @readonly @type {number} */
    this.size = size;
  }

  /**
   * By default float32 [1, 3, height, width], with red, green and blue from 0 to 1.
   * @param {ImageSource} image
   * @param {FromImageOptions} [options]
   * @returns {Promise<Tensor>}
   */
  static async fromImage(image, options) {
    const { type, data, dims } = await tensorOfImage(image, options ?? {});
    return new Tensor(type, data, dims);
  }

  /**
   * The first image of the batch. In Node, a plain object with the same members.
   * @param {ToImageOptions} [options]
   * @returns {ImageData}
   */
  toImageData(options) {
    return imageDataOf(this, options ?? {});
  }

  /**
   * The first image of the batch, as a PNG.
   * @param {ToImageOptions} [options]
   * @returns {string}
   */
  toDataURL(options) {
    return pngAddress(this.toImageData(options));
  }

  /** @returns {"cpu"} */
  get location() {
    return "cpu";
  }

  async getData() {
    return this.data;
  }

  /**
   * The same elements under other dims.
   * @param {readonly number[]} dims
   * @returns {Tensor}
   */
  reshape(dims) {
    return new Tensor(this.type, this.data, dims);
  }

  /** Does nothing: the elements are JavaScript's, and are collected like any others. */
  dispose() {}
}
