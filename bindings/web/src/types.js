/**
 * @typedef {Float32Array | Float64Array | Int8Array | Int16Array | Int32Array | BigInt64Array | Uint8Array
 *   | Uint16Array | Uint32Array | BigUint64Array} NumberData
 * @typedef {NumberData | string[]} TensorData
 * @typedef {keyof typeof TYPES} TensorType
 */

/**
 * ONNX's number for each element type, the bits of an element, and the array that holds it. A type that JavaScript
 * lacks is held as its bit patterns, a complex number as two floats, and a narrow type packed from the low bits up.
 */
export const TYPES = {
  float32: { code: 1, bits: 32, array: Float32Array },
  uint8: { code: 2, bits: 8, array: Uint8Array },
  int8: { code: 3, bits: 8, array: Int8Array },
  uint16: { code: 4, bits: 16, array: Uint16Array },
  int16: { code: 5, bits: 16, array: Int16Array },
  int32: { code: 6, bits: 32, array: Int32Array },
  int64: { code: 7, bits: 64, array: BigInt64Array },
  string: { code: 8, bits: 0, array: undefined },
  bool: { code: 9, bits: 8, array: Uint8Array },
  float16: { code: 10, bits: 16, array: Uint16Array },
  float64: { code: 11, bits: 64, array: Float64Array },
  uint32: { code: 12, bits: 32, array: Uint32Array },
  uint64: { code: 13, bits: 64, array: BigUint64Array },
  complex64: { code: 14, bits: 64, array: Float32Array },
  complex128: { code: 15, bits: 128, array: Float64Array },
  bfloat16: { code: 16, bits: 16, array: Uint16Array },
  float8e4m3fn: { code: 17, bits: 8, array: Uint8Array },
  float8e4m3fnuz: { code: 18, bits: 8, array: Uint8Array },
  float8e5m2: { code: 19, bits: 8, array: Uint8Array },
  float8e5m2fnuz: { code: 20, bits: 8, array: Uint8Array },
  uint4: { code: 21, bits: 4, array: Uint8Array },
  int4: { code: 22, bits: 4, array: Uint8Array },
  float4e2m1: { code: 23, bits: 4, array: Uint8Array },
  float8e8m0: { code: 24, bits: 8, array: Uint8Array },
  uint2: { code: 25, bits: 2, array: Uint8Array },
  int2: { code: 26, bits: 2, array: Uint8Array },
  float6e2m3: { code: 27, bits: 6, array: Uint8Array },
  float6e3m2: { code: 28, bits: 6, array: Uint8Array },
};

export const TYPE_NAMES = /** @type {TensorType[]} */ (Object.keys(TYPES));

/**
 * Float16Array, where JavaScript has it. TypeScript sees it as the array that stands in for it elsewhere.
 * @type {Uint16ArrayConstructor | undefined}
 */
export const HalfArray = Reflect.get(globalThis, "Float16Array");

/** @param {number} code */
export function typeOfCode(code) {
  return TYPE_NAMES.find((name) => TYPES[name].code === code);
}

/**
 * @param {TensorType} type
 * @param {number} size
 */
export function byteCount(type, size) {
  return Math.ceil((size * TYPES[type].bits) / 8);
}

/** @param {ArrayBufferView} view */
export function bytesOf(view) {
  return new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

/**
 * "Float32Array", "ArrayBuffer", ... Unlike instanceof, this knows objects from other frames.
 * @param {unknown} value
 */
export function classOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}
