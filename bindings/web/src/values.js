// Values on their way into WebAssembly's memory, and back.
import { allocating } from "./error.js";
import { HalfArray, TYPES, byteCount, typeOfCode } from "./types.js";

/** @import { Frame } from "./frame.js" */
/** @import { TensorData, TensorType } from "./types.js" */

/**
 * @typedef {{ type: TensorType, data: TensorData, dims: readonly number[] }} PlainTensor As a worker can take it.
 * @typedef {{ keys: PlainTensor, values: PlainTensor }} PlainMaps One map, or one for each row of the values.
 * @typedef {PlainTensor | PlainTensor[] | PlainMaps | null} PlainValue null is an optional that holds nothing.
 */

/** By OrtliteValueKind. */
export const KINDS = /** @type {const} */ (["none", "tensor", "sequence", "map", "mapSequence"]);
const CPU = 0;

/** @param {PlainValue} value */
export function tensorsIn(value) {
  if (value === null) return [];
  if (Array.isArray(value)) return value;
  return "dims" in value ? [value] : [value.keys, value.values];
}

/**
 * @param {Frame} frame
 * @param {(place: number) => number} create
 */
export function createValue(frame, create) {
  return frame.result(create, frame.native._OrtliteValueRelease);
}

/**
 * @param {Frame} frame
 * @param {PlainTensor} tensor
 */
function putTensor(frame, { type, data, dims }) {
  const { native } = frame;
  const { code } = TYPES[type];
  const shape = frame.put(BigInt64Array.from(dims, BigInt));
  if (Array.isArray(data)) {
    const strings = frame.putWords(data.flatMap((text) => frame.putText(String(text))));
    return createValue(frame, (made) =>
      native._OrtliteTensorCreate(code, shape, dims.length, strings, 8 * data.length, made),
    );
  }
  const bytes = data.byteLength;
  const elements = frame.put(data);
  if (type === "bool") {
    // Kernels rely on a bool being 0 or 1.
    const heap = native.HEAPU8;
    for (let at = elements; at < elements + bytes; ++at) heap[at] = Math.min(heap[at], 1);
  }
  return createValue(frame, (made) =>
    native._OrtliteTensorBorrow(code, shape, dims.length, elements, bytes, CPU, made),
  );
}

/**
 * Returns a handle that lasts as long as the frame.
 * @param {Frame} frame
 * @param {PlainValue} value
 * @param {TensorType} declared The type of an empty sequence.
 */
export function putValue(frame, value, declared) {
  const { native } = frame;
  if (value === null) return createValue(frame, native._OrtliteNoneCreate);
  if ("dims" in value) return putTensor(frame, value);
  if (!Array.isArray(value)) {
    const [keys, values] = [putTensor(frame, value.keys), putTensor(frame, value.values)];
    const create = value.values.dims.length === 1 ? native._OrtliteMapCreate : native._OrtliteMapSequenceCreate;
    return createValue(frame, (made) => create(keys, values, made));
  }
  const tensors = frame.putWords(value.map((tensor) => putTensor(frame, tensor)));
  const { code } = TYPES[value[0]?.type ?? declared];
  return createValue(frame, (made) => native._OrtliteSequenceCreate(code, tensors, value.length, made));
}

/**
 * @param {Frame} frame
 * @param {number} handle
 * @returns {PlainTensor}
 */
export function getTensor(frame, handle) {
  const view = frame.allocate(32); // An OrtliteArray.
  frame.check(frame.native._OrtliteTensorView(handle, view));
  const [code, , rank, shape, , , elements] = frame.words(view, 7);
  const [size] = frame.int64s(view + 16, 1);
  const type = /** @type {TensorType} */ (typeOfCode(code));
  const dims = frame.int64s(shape, rank);
  if (type === "string") {
    const strings = frame.words(elements, 2 * size);
    return {
      type,
      dims,
      data: Array.from({ length: size }, (_, at) => frame.text(strings[2 * at], strings[2 * at + 1])),
    };
  }
  const bytes = byteCount(type, size);
  const copy = allocating(bytes, () => frame.native.HEAPU8.slice(elements, elements + bytes));
  const Elements = (type === "float16" && HalfArray) || TYPES[type].array;
  return { type, dims, data: new Elements(copy.buffer) };
}

/**
 * @param {Frame} frame
 * @param {number} handle
 * @returns {PlainValue}
 */
export function getValue(frame, handle) {
  const { native } = frame;
  const kind = KINDS[frame.result((place) => native._OrtliteValueType(handle, place, frame.allocate(4)))];
  if (kind === "none") return null;
  if (kind === "tensor") return getTensor(frame, handle);
  if (kind !== "sequence") {
    const keys = createValue(frame, (made) => native._OrtliteMapKeys(handle, made));
    const values = createValue(frame, (made) => native._OrtliteMapValues(handle, made));
    return { keys: getTensor(frame, keys), values: getTensor(frame, values) };
  }
  const length = frame.result((place) => native._OrtliteSequenceLength(handle, place));
  return Array.from({ length }, (_, index) => {
    const element = createValue(frame, (made) => native._OrtliteSequenceAt(handle, index, made));
    return getTensor(frame, element);
  });
}
