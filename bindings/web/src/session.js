import { compiledCode } from "./code.js";
import { env } from "./env.js";
import { OrtliteError, quoted } from "./error.js";
import { decodeMaps, encodeMaps } from "./maps.js";
import { Model } from "./model.js";
import { loadRequest } from "./options.js";
import { watched } from "./progress.js";
import { RemoteModel } from "./remote_model.js";
import { Tensor } from "./tensor.js";
import { bytesOf, classOf } from "./types.js";

/** @import { File } from "./files.js" */
/** @import { MapInput, ValueMap } from "./maps.js" */
/** @import { ValueMetadata } from "./model.js" */
/** @import { RunOptions, SessionOptions } from "./options.js" */
/** @import { PlainTensor, PlainValue } from "./values.js" */

/**
 * @typedef {Tensor | readonly Tensor[] | ValueMap | readonly ValueMap[] | null} Value A tensor, a map, a sequence of
 *   either, or an optional that holds nothing.
 * @typedef {Value | MapInput | readonly MapInput[]} Feed
 * @typedef {readonly string[] | Record<string, Tensor | null>} Fetches Names of any tensors in the graph. One that
 *   comes with a tensor is written into that.
 */

/**
 * Makes tensors anew, which checks them: one may come from a worker or another library, or have lost its buffer.
 * @param {PlainValue | Feed} value
 * @returns {Tensor | Tensor[] | null}
 */
function valueOf(value) {
  /** @param {PlainTensor} tensor */
  const tensorOf = (tensor) => {
    if (typeof tensor?.type !== "string") throw new TypeError(`a Tensor is needed, not ${classOf(tensor)}`);
    return new Tensor(tensor.type, tensor.data, tensor.dims);
  };
  if (value === null) return null;
  return Array.isArray(value)
    ? /** @type {PlainTensor[]} */ (value).map(tensorOf)
    : tensorOf(/** @type {PlainTensor} */ (value));
}

/**
 * @param {Record<string, Feed>} feeds
 * @param {readonly ValueMetadata[]} inputs
 * @returns {[string, PlainValue][]}
 */
function listOf(feeds, inputs) {
  if (classOf(feeds) !== "Object" || feeds instanceof Tensor) {
    throw new TypeError("the feeds must be an object that has a Tensor under each input's name");
  }
  return Object.entries(feeds).map(([name, value]) => {
    try {
      const declared = inputs.find((input) => input.name === name);
      return [name, declared?.keyType && value !== null ? encodeMaps(value, declared) : valueOf(value)];
    } catch (error) {
      throw new TypeError(`the input ${quoted(name)}: ${/** @type {Error} */ (error).message}`, { cause: error });
    }
  });
}

/** @param {PlainValue} value */
function resultOf(value) {
  return value === null || Array.isArray(value) || "dims" in value ? valueOf(value) : decodeMaps(value);
}

/**
 * @param {Fetches | RunOptions | undefined} argument
 * @returns {Map<string, Tensor | null> | undefined} Nothing if it holds options.
 */
function targetsOf(argument) {
  if (Array.isArray(argument)) return new Map(argument.map((name) => [String(name), null]));
  if (typeof (argument ?? {}) !== "object") throw new TypeError("the outputs must be given as an array of names");
  const entries = Object.entries(argument ?? {});
  const areTargets = entries.length > 0 && entries.every(([, value]) => value === null || value instanceof Tensor);
  return areTargets ? new Map(/** @type {[string, Tensor | null][]} */ (entries)) : undefined;
}

/**
 * @param {string} name
 * @param {Value} result
 * @param {Tensor} target
 */
function copyInto(name, result, target) {
  /** @param {typeof result} value */
  const describe = (value) => (value instanceof Tensor ? `${value.type} [${value.dims}]` : "no tensor");
  if (describe(result) !== describe(target)) {
    const given = `the tensor given for it is ${describe(target)}`;
    throw new OrtliteError("invalid", `the output ${quoted(name)} is ${describe(result)}, but ${given}`);
  }
  const { data } = /** @type {Tensor} */ (result);
  if (Array.isArray(data)) Object.assign(target.data, data);
  else bytesOf(/** @type {ArrayBufferView} */ (target.data)).set(bytesOf(data));
  return target;
}

/**
 * onnxruntime's names for the types.
 * @typedef {import("./options.js").SessionOptions} InferenceSession.SessionOptions
 * @typedef {import("./options.js").RunOptions} InferenceSession.RunOptions
 * @typedef {Record<string, Tensor>} InferenceSession.FeedsType
 * @typedef {Record<string, Tensor>} InferenceSession.ReturnType
 * @typedef {Record<string, Tensor>} InferenceSession.OnnxValueMapType
 */

/** A loaded model. It takes the calls that are written for onnxruntime-web. */
export class InferenceSession {
  /** @type {Model | RemoteModel | undefined} */
  #model;

  /**
   * @private
   * @param {Model | RemoteModel} model
   */
  constructor(model) {
    if (!model?.description) throw new TypeError("a session is made by `await InferenceSession.create(model)`");
    this.#model = model;
    /** @readonly @type {readonly ValueMetadata[]} Those that must be fed. */
    this.inputMetadata = model.description.inputs;
    /** @readonly @type {readonly ValueMetadata[]} */
    this.outputMetadata = model.description.outputs;
    /** @readonly @type {readonly string[]} */
    this.inputNames = this.inputMetadata.map(({ name }) => name);
    /** @readonly @type {readonly string[]} */
    this.outputNames = this.outputMetadata.map(({ name }) => name);
  }

  /**
   * @overload
   * @param {File} model An address, in Node also a path; a Blob; or bytes.
   * @param {SessionOptions} [options]
   * @returns {Promise<InferenceSession>}
   */
  /**
   * @overload
   * @param {ArrayBufferLike} buffer
   * @param {number} byteOffset
   * @param {number} [byteLength]
   * @param {SessionOptions} [options]
   * @returns {Promise<InferenceSession>}
   */
  /**
   * @param {any} model
   * @param {any[]} rest
   */
  static async create(model, ...rest) {
    const numbers = rest.filter((argument) => typeof argument === "number");
    const options = rest.find((argument) => typeof argument === "object") ?? {};
    const request = loadRequest(numbers.length > 0 ? new Uint8Array(model, ...numbers) : model, options);
    const kind = (options.worker ?? env.wasm.proxy) ? RemoteModel : Model;
    return new InferenceSession(
      await watched(options, async (watch) => kind.load(await compiledCode(), request, watch)),
    );
  }

  /**
   * @template {Value} [Output=Tensor]
   * @param {Record<string, Feed>} feeds
   * @param {Fetches | RunOptions} [fetchesOrOptions]
   * @param {RunOptions} [options]
   * @returns {Promise<Record<string, Output>>} Results own their elements, and outlive the session.
   */
  async run(feeds, fetchesOrOptions, options) {
    if (!this.#model) throw new OrtliteError("invalid", "the session has been released");
    const targets = targetsOf(fetchesOrOptions);
    if (targets?.size === 0) throw new TypeError("the list of outputs is empty");
    const { timeout } = options ?? /** @type {RunOptions | undefined} */ (targets ? {} : fetchesOrOptions) ?? {};
    if (timeout !== undefined && typeof timeout !== "number") throw new TypeError("the timeout must be a number");
    const outputs = targets && [...targets.keys()];
    const results = await this.#model.run({ feeds: listOf(feeds, this.inputMetadata), outputs, timeout });
    const entries = (outputs ?? this.outputNames).map((name, index) => {
      const [result, target] = [resultOf(results[index]), targets?.get(name)];
      return [name, target ? copyInto(name, result, target) : result];
    });
    return Object.fromEntries(entries);
  }

  /** Vue wraps whatever is tagged "Object" in a Proxy, through which private fields cannot be reached. */
  get [Symbol.toStringTag]() {
    return "InferenceSession";
  }

  /** Frees the model. In a worker, that also ends its runs. */
  async release() {
    this.#model?.release();
    this.#model = undefined;
  }
}
