// Between JavaScript's maps and the library's, which are a tensor of keys and a tensor of values.
import { Tensor } from "./tensor.js";
import { classOf } from "./types.js";

/** @import { ValueMetadata } from "./model.js" */
/** @import { PlainMaps } from "./values.js" */

/**
 * @typedef {number | bigint | string} Scalar
 * @typedef {Map<bigint | string, Scalar>} ValueMap
 * @typedef {ReadonlyMap<Scalar, Scalar> | Readonly<Record<string, Scalar>>} MapInput
 */

/**
 * An object's keys are always strings, so digits stand for an integer there.
 * @param {any} map
 * @param {ValueMetadata} declared
 * @returns {Map<any, any>}
 */
function mapOf(map, { keyType }) {
  const isMap = classOf(map) === "Map";
  if (!isMap && (classOf(map) !== "Object" || map instanceof Tensor)) {
    throw new TypeError(`a Map or a plain object is needed, not ${map instanceof Tensor ? "Tensor" : classOf(map)}`);
  }
  /** @type {[any, any][]} */
  const entries = isMap ? [...map] : Object.entries(map);
  /** @param {any} key */
  const isInteger = (key) => Number.isInteger(key) || (!isMap && /^-?\d+$/.test(key));
  const own = new Map(
    entries.map(([key, value]) => [keyType === "int64" && isInteger(key) ? BigInt(key) : key, value]),
  );
  if (own.size !== entries.length) throw new TypeError("a key is in the map twice");
  return own;
}

/**
 * @param {unknown} value
 * @param {ValueMetadata} declared
 * @returns {PlainMaps}
 */
export function encodeMaps(value, declared) {
  const isSequence = declared.kind === "mapSequence";
  if (isSequence && !Array.isArray(value)) throw new TypeError(`an array of maps is needed, not ${classOf(value)}`);
  const maps = (isSequence ? /** @type {unknown[]} */ (value) : [value]).map((map) => mapOf(map, declared));
  const keys = [...(maps[0]?.keys() ?? [])];
  const other = maps.findIndex((map) => map.size !== keys.length || !keys.every((key) => map.has(key)));
  if (other >= 0) throw new TypeError(`the maps must all have the same keys, but those at 0 and ${other} do not`);
  const values = maps.flatMap((map) => keys.map((key) => map.get(key)));
  return {
    keys: new Tensor(declared.keyType ?? "string", keys),
    values: new Tensor(declared.type ?? "float32", values, isSequence ? [maps.length, keys.length] : [keys.length]),
  };
}

/**
 * @param {PlainMaps} maps
 * @returns {ValueMap | ValueMap[]}
 */
export function decodeMaps({ keys, values }) {
  const names = Array.from(/** @type {ArrayLike<bigint | string>} */ (keys.data));
  /** @param {number} row */
  const mapAt = (row) => new Map(names.map((key, column) => [key, values.data[row * names.length + column]]));
  return values.dims.length === 1 ? mapAt(0) : Array.from({ length: values.dims[0] }, (_, row) => mapAt(row));
}
