// One input of the model: its row in the table, and the tensor that the row describes.
import { element } from "./elements.js";
import { NORMALIZATIONS, pictureAxes, pixelsOf } from "./pictures.js";
import { Tensor } from "./src/index.js";

/** @import { ValueMetadata } from "./src/index.js" */
/** @typedef {Map<string, Tensor | ImageBitmap>} Samples By file name, the newest last. */

const LONGEST_SIDE = 512;
const SIDE_STEP = 16; // Networks that halve a picture several times need such sizes.
const MOST_RANDOM_VALUES = 2 ** 25;

/**
 * @param {readonly (number | string)[]} declared
 * @param {ImageBitmap} [picture]
 */
function suggestShape(declared, picture) {
  /** @type {number[]} */
  const shape = declared.map((_, axis) => (axis === 0 ? 1 : 64));
  const axes = pictureAxes(declared);
  if (picture && axes) {
    const scale = Math.min(1, LONGEST_SIDE / Math.max(picture.width, picture.height));
    /** @param {number} side */
    const fitted = (side) => Math.max(1, Math.round((side * scale) / SIDE_STEP)) * SIDE_STEP;
    [shape[axes.row], shape[axes.column]] = [fitted(picture.height), fitted(picture.width)];
  }
  return declared.map((size, axis) => (typeof size === "number" ? size : shape[axis]));
}

export class InputRow {
  #input;
  #samples;
  #source = element("select", { ariaLabel: "Taken from", onchange: () => this.#update() });
  #shape = element("input", { ariaLabel: "Shape" });
  #normalization = element(
    "select",
    { ariaLabel: "Pixel values" },
    ...Object.keys(NORMALIZATIONS).map((name) => new Option(name)),
  );

  /**
   * @param {ValueMetadata} input
   * @param {Samples} samples
   * @param {boolean} isFirst The first input takes the newest file, unless one has its name.
   */
  constructor(input, samples, isFirst) {
    this.name = input.name;
    this.#input = input;
    this.#samples = samples;
    const files = [...samples.keys()];
    const made = input.type?.startsWith("float") ? "random values" : "zeros";
    this.#source.append(new Option(made, ""), ...files.map((file) => new Option(file, file)));
    const named = files.find((file) => file.replace(/\.[^.]*$/, "") === input.name);
    this.#source.value = named ?? (isFirst ? files.at(-1) : "") ?? "";
    if (input.type === "uint8") this.#normalization.value = "0 to 255";
    this.#update();

    const shape = input.shape ? `[${input.shape.map((size) => (size === "" ? "?" : size)).join(", ")}]` : "";
    const declared = `${input.isTensor ? "" : "sequence of "}${input.type ?? "any type"} ${shape}`;
    const cells = [input.name, declared, this.#source, this.#shape, this.#normalization];
    this.element = element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }

  tensor() {
    const type = this.#input.type ?? "float32";
    const sample = this.#samples.get(this.#source.value);
    if (sample instanceof Tensor) {
      // NumPy's default types are float64 and int64, whatever the model wants.
      const converts = sample.type !== type && this.#input.type && sample.type !== "float16";
      return converts ? new Tensor(type, Array.from(/** @type {Float64Array} */ (sample.data)), sample.dims) : sample;
    }
    if (!/^[\d\s,x×]*$/.test(this.#shape.value)) throw new Error("a shape is a list of sizes, such as 1, 3, 224, 224");
    const dims = (this.#shape.value.match(/\d+/g) ?? []).map(Number);
    const length = dims.reduce((product, size) => product * size, 1);
    if (length > MOST_RANDOM_VALUES) throw new Error(`the shape ${dims.join(", ")} is too large for this page`);
    if (sample) return new Tensor(type, pixelsOf(sample, dims, this.#normalization.value), dims);
    const value = () => (type === "string" ? "" : type.startsWith("float") ? Math.random() : 0);
    return new Tensor(type, /** @type {number[]} */ (Array.from({ length }, value)), dims);
  }

  #update() {
    const sample = this.#samples.get(this.#source.value);
    const isArray = sample instanceof Tensor;
    const declared = this.#input.shape ?? ["", 3, "", ""];
    this.#shape.value = (isArray ? sample.dims : suggestShape(declared, sample)).join(", ");
    this.#shape.disabled = isArray;
    this.#normalization.hidden = !sample || isArray;
  }
}
