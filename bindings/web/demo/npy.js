// NumPy's .npy files.
import { Tensor } from "./src/index.js";
import { HalfArray, TYPES, bytesOf } from "./src/types.js";

/** @import { TensorType } from "./src/index.js" */

const MAGIC = "\x93NUMPY";

/** @type {Record<string, Exclude<TensorType, "string">>} */
const CODES = {
  b1: "bool",
  i1: "int8",
  i2: "int16",
  i4: "int32",
  i8: "int64",
  u1: "uint8",
  u2: "uint16",
  u4: "uint32",
  u8: "uint64",
  f2: "float16",
  f4: "float32",
  f8: "float64",
};

/** @param {Uint8Array} bytes */
const latin1 = (bytes) => Array.from(bytes, (byte) => String.fromCharCode(byte)).join("");

/** @param {Uint8Array} bytes The file, or its start. */
export function isNpy(bytes) {
  return latin1(bytes.subarray(0, MAGIC.length)) === MAGIC;
}

/**
 * Little-endian elements in row-major order.
 * @param {Uint8Array} stored
 * @param {number} width Bytes of an element.
 * @param {number[]} dims
 * @param {{ swapped: boolean, columnMajor: boolean }} form
 */
function arrange(stored, width, dims, { swapped, columnMajor }) {
  if (!swapped && !columnMajor) return new Uint8Array(stored);
  const arranged = new Uint8Array(stored.length);
  for (let index = 0; index * width < stored.length; ++index) {
    let source = index;
    if (columnMajor) {
      source = 0;
      for (let axis = dims.length - 1, rest = index; axis >= 0; rest = Math.floor(rest / dims[axis--])) {
        source = source * dims[axis] + (rest % dims[axis]);
      }
    }
    for (let byte = 0; byte < width; ++byte) {
      arranged[index * width + byte] = stored[source * width + (swapped ? width - 1 - byte : byte)];
    }
  }
  return arranged;
}

/** @param {Uint8Array} file */
export function parseNpy(file) {
  if (!isNpy(file) || file.length < 12) throw new Error("this is no .npy file");
  const view = new DataView(file.buffer, file.byteOffset);
  const end = file[6] === 1 ? 10 + view.getUint16(8, true) : 12 + view.getUint32(8, true);
  const header = latin1(file.subarray(10, Math.min(end, 1 << 16)));
  const [, order, code] = /'descr': *'([<>|=])(\w+)'/.exec(header) ?? [];
  const [, shape] = /'shape': *\(([\dL, ]*)\)/.exec(header) ?? [];
  if (shape === undefined) throw new Error("the header of the .npy file is damaged");
  if (!Object.hasOwn(CODES, code)) throw new Error("the .npy file holds something else than real numbers");
  const dims = (shape.match(/\d+/g) ?? []).map(Number);
  const { bits } = TYPES[CODES[code]];
  const array = (code === "f2" && HalfArray) || TYPES[CODES[code]].array;
  const bytes = dims.reduce((product, size) => product * size, bits / 8);
  if (file.length < end + bytes) throw new Error(`the .npy file is cut short: it needs ${end + bytes} bytes`);
  const form = { swapped: order === ">", columnMajor: /'fortran_order': *True/.test(header) };
  return new Tensor(
    CODES[code],
    new array(arrange(file.subarray(end, end + bytes), bits / 8, dims, form).buffer),
    dims,
  );
}

/**
 * Nothing for a type that NumPy lacks.
 * @param {Tensor} tensor
 */
export function formatNpy({ type, data, dims }) {
  const code = Object.keys(CODES).find((known) => CODES[known] === type);
  if (!code || Array.isArray(data)) return undefined;
  const fields = `{'descr': '<${code}', 'fortran_order': False, 'shape': (${dims.map((size) => `${size},`).join("")})}`;
  const header = `${fields.padEnd(Math.ceil((fields.length + 11) / 64) * 64 - 11)}\n`;
  const length = String.fromCharCode(header.length & 255, header.length >> 8);
  const start = Uint8Array.from(`${MAGIC}\x01\x00${length}${header}`, (letter) => letter.charCodeAt(0));
  return new Blob([start, /** @type {Uint8Array<ArrayBuffer>} */ (bytesOf(data))]);
}
