// One input of the model: its row in the table, and the tensor that the row describes.
import { element } from "./elements.js";
import { NORMALIZATIONS, pictureAxes, pixelsOf } from "./pictures.js";
import { messageOf, quoted } from "./src/error.js";
import { Tensor } from "./src/index.js";
import { HalfArray } from "./src/types.js";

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
   */
  constructor(input, samples) {
    this.name = input.name;
    this.#input = input;
    this.#samples = samples;
    if (input.type?.includes("int")) this.#normalization.value = "0 to 255";
    this.#update();

    const shape = input.shape ? `[${input.shape.map((size) => (size === "" ? "?" : size)).join(", ")}]` : "";
    const sequence = input.kind === "sequence" || input.kind === "mapSequence" ? "sequence of " : "";
    const map = input.keyType ? `map from ${input.keyType} to ` : "";
    const declared = `${sequence}${map}${input.type ?? "any type"} ${shape}`;
    const cells = [input.name, declared, this.#source, this.#shape, this.#normalization];
    this.element = element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }

  /**
   * Whether a file has a shape for this input.
   * @param {string} file
   */
  fits(file) {
    const [sample, { shape }] = [this.#samples.get(file), this.#input];
    if (!shape) return true;
    if (!(sample instanceof Tensor)) return Boolean(pictureAxes(shape));
    const { dims } = sample;
    return dims.length === shape.length && shape.every((size, axis) => typeof size === "string" || size === dims[axis]);
  }

  /**
   * Lists the files anew.
   * @param {string} [chosen] Without it, the row stays as the user has set it.
   */
  refresh(chosen) {
    const kept = this.#source.value;
    const made = new Option(this.#input.type?.startsWith("float") ? "random values" : "zeros", "");
    this.#source.replaceChildren(made, ...Array.from(this.#samples.keys(), (file) => new Option(file, file)));
    this.#source.value = chosen ?? kept;
    if (chosen) this.#update();
  }

  tensor() {
    try {
      return this.#tensor();
    } catch (error) {
      throw new Error(`the input ${quoted(this.name)}: ${messageOf(error)}`, { cause: error });
    }
  }

  #tensor() {
    if (this.#input.keyType) throw new Error("this page cannot make a map");
    const type = this.#input.type ?? "float32";
    const sample = this.#samples.get(this.#source.value);
    if (sample instanceof Tensor) {
      // NumPy's default types are float64 and int64, whatever the model wants.
      const converts = sample.type !== type && this.#input.type && (sample.type !== "float16" || HalfArray);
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
