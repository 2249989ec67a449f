// Shows a tensor: as a picture where it can be one, and in numbers.
import { element } from "./elements.js";
import { formatNpy } from "./npy.js";
import { canvasOf } from "./pictures.js";

/** @import { Tensor, ValueMap } from "./src/index.js" */

const SHOWN_VALUES = 8;
const SHOWN_CLASSES = 5;

/** @param {number | bigint | string} value */
const rounded = (value) => (typeof value === "number" && !Number.isInteger(value) ? +value.toPrecision(4) : value);

/** @param {Iterable<number | bigint>} values */
function statistics(values) {
  let [least, most, sum, count] = [Infinity, -Infinity, 0, 0];
  for (const element of values) {
    const value = Number(element);
    [least, most, sum, count] = [Math.min(least, value), Math.max(most, value), sum + value, count + 1];
  }
  return { least, most, mean: sum / count };
}

/** @param {Tensor} tensor */
function summary({ type, data, dims, size }) {
  const first = Array.from(/** @type {string[]} */ (data.slice(0, SHOWN_VALUES)), rounded);
  const values = element("p", {}, `Values: ${first.join(", ")}${size > SHOWN_VALUES ? ", …" : ""}`);
  if (Array.isArray(data) || size <= SHOWN_VALUES || data.length !== size) return [values];
  const range = statistics(data);
  const spread = element(
    "p",
    {},
    `From ${rounded(range.least)} to ${rounded(range.most)}, mean ${rounded(range.mean)}`,
  );
  if (type.startsWith("float") && dims.length <= 2 && dims.at(-1) === size) {
    const order = [...data.keys()].sort((a, b) => Number(data[b]) - Number(data[a]));
    const largest = order.slice(0, SHOWN_CLASSES).map((index) => `${rounded(data[index])} at ${index}`);
    return [element("p", {}, `Largest: ${largest.join("; ")}`), spread];
  }
  return [canvasOf(data, dims, range) ?? values, spread];
}

/**
 * @param {string} role "Input" or "Output".
 * @param {string} name
 * @param {Tensor} tensor
 */
export function tensorCard(role, name, tensor) {
  const facts = element("p", {}, `${tensor.type} [${tensor.dims.join(", ")}] `);
  const file = formatNpy(tensor);
  if (file) {
    const download = `${name.replace(/[^\w-]/g, "_") || "tensor"}.npy`;
    facts.append(element("a", { href: URL.createObjectURL(file), download }, "Save as .npy"));
  }
  return element("article", {}, element("h3", {}, `${role}: ${name}`), facts, ...summary(tensor));
}

/**
 * @param {string} name
 * @param {ValueMap[]} maps
 */
export function mapsCard(name, maps) {
  const lines = maps.slice(0, SHOWN_VALUES).map((map) => {
    const largest = [...map].sort(([, a], [, b]) => Number(b) - Number(a)).slice(0, SHOWN_CLASSES);
    const entries = largest.map(([key, value]) => `${key}: ${rounded(value)}`);
    return element("p", {}, `${entries.join("; ")}${map.size > SHOWN_CLASSES ? "; …" : ""}`);
  });
  const count = element("p", {}, maps.length === 1 ? "1 map" : `${maps.length} maps`);
  return element("article", {}, element("h3", {}, `Output: ${name}`), count, ...lines);
}
