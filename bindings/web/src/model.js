// A model that is loaded and run on this thread.
import { OrtliteError, quoted } from "./error.js";
import { nameOf } from "./files.js";
import { Instance } from "./instance.js";
import { readModelFiles } from "./model_files.js";
import { typeOfCode } from "./types.js";
import { KINDS, createValue, getTensor, getValue, putValue } from "./values.js";

/** @import { Frame } from "./frame.js" */
/** @import { LoadRequest } from "./options.js" */
/** @import { Watch } from "./progress.js" */
/** @import { TensorType } from "./types.js" */
/** @import { PlainValue } from "./values.js" */

/**
 * An input or output as the model declares it.
 * @typedef {object} ValueMetadata
 * @property {string} name
 * @property {"tensor" | "sequence" | "map" | "mapSequence"} kind
 * @property {boolean} isTensor
 * @property {TensorType | undefined} type Of a map, that of its values.
 * @property {TensorType | undefined} keyType Only maps have one.
 * @property {readonly (number | string)[] | undefined} shape An open size has its name, or "".
 */

/**
 * @typedef {{ inputs: ValueMetadata[], outputs: ValueMetadata[] }} Description
 * @typedef {{ feeds: [string, PlainValue][], outputs?: readonly string[], timeout?: number }} RunRequest
 */

// Options of the C API.
const MODEL_LOAD_THREADS = 10;
const SESSION_THREADS = 101;

/**
 * @param {Frame} frame
 * @param {number} model
 * @param {number} infos Pointers to OrtliteValueInfo.
 * @param {number} count
 * @returns {ValueMetadata[]} Without the inputs that have a default.
 */
function describeValues(frame, model, infos, count) {
  return Array.from(frame.words(infos, count)).flatMap((info) => {
    const [name, kindCode, dtype, , hasDefault, , , , sizes, labels] = frame.words(info, 10);
    const [rank] = frame.int64s(info + 24, 1);
    /** @type {(size: number, axis: number) => number | string} */
    const dimension = (size, axis) => (size >= 0 ? size : frame.text(frame.words(labels, rank)[axis]));
    const shape = rank < 0 ? undefined : frame.int64s(sizes, rank).map(dimension);
    if (hasDefault) return [];
    const kind = /** @type {ValueMetadata["kind"]} */ (KINDS[kindCode]);
    const keyCode = kind.startsWith("map")
      ? frame.result((place) => frame.native._OrtliteModelKeyType(model, name, place))
      : 0;
    const [type, keyType] = [typeOfCode(dtype), typeOfCode(keyCode)];
    return [{ name: frame.text(name), kind, isTensor: kind === "tensor", type, keyType, shape }];
  });
}

/**
 * @param {Frame} frame
 * @param {Uint8Array} file
 */
function externalLocations(frame, file) {
  const data = frame.put(file);
  try {
    const names = createValue(frame, (made) => frame.native._OrtliteWebExternalFiles(data, file.length, made));
    return /** @type {string[]} */ (getTensor(frame, names).data);
  } catch (error) {
    if (error instanceof OrtliteError) return []; // Loading says better what is wrong with the file.
    throw error;
  }
}

export class Model {
  #instance;
  #session;

  /**
   * @param {Instance} instance
   * @param {Frame} frame
   * @param {number} model
   * @param {number} threads
   */
  constructor(instance, frame, model, threads) {
    const info = frame.result((place) => frame.native._OrtliteModelDescribe(model, place));
    const [inputCount, inputs, outputCount, outputs] = frame.words(info, 4);
    /** @type {Description} */
    this.description = {
      inputs: describeValues(frame, model, inputs, inputCount),
      outputs: describeValues(frame, model, outputs, outputCount),
    };
    this.#instance = instance;
    const { native } = frame;
    const options = frame.result(native._OrtliteSessionOptionsCreate, native._OrtliteSessionOptionsRelease);
    frame.check(native._OrtliteSessionOptionsSet(options, SESSION_THREADS, BigInt(threads)));
    this.#session = frame.result((made) => native._OrtliteSessionCreate(model, options, made));
  }

  /**
   * @param {WebAssembly.Module} code
   * @param {LoadRequest} request
   * @param {Watch} watch
   */
  static async load(code, request, watch) {
    const instance = await Instance.acquire(code);
    try {
      const starting = instance.startThreads(request.threads);
      /** @param {Uint8Array} graph */
      const locationsIn = (graph) => instance.call((frame) => externalLocations(frame, graph));
      const { file, external, keep } = await readModelFiles(request, watch, locationsIn);
      const threads = await starting;
      const model = instance.call((frame) => {
        const { native } = frame;
        const options = frame.result(native._OrtliteModelOptionsCreate, native._OrtliteModelOptionsRelease);
        frame.check(native._OrtliteModelOptionsSet(options, MODEL_LOAD_THREADS, BigInt(threads)));
        for (const [option, value] of request.settings) {
          frame.check(native._OrtliteModelOptionsSet(options, option, value));
        }
        for (const [location, bytes] of external) {
          const [name] = frame.putText(location);
          frame.check(native._OrtliteModelOptionsAddExternalBuffer(options, name, frame.put(bytes), bytes.length));
        }
        const load = native._OrtliteModelFromBytes.bind(null, frame.put(file), file.length, options);
        return new Model(instance, frame, frame.result(load, native._OrtliteModelRelease), threads);
      });
      await keep();
      return model;
    } catch (error) {
      instance.release();
      // The C API sees only bytes, but a server's error page is best found by its address.
      const name = nameOf(request.model);
      if (!name || !(error instanceof OrtliteError)) throw error;
      throw new OrtliteError(
        error.kind,
        error.message.replace('"<bytes>"', () => quoted(name)),
      );
    }
  }

  /**
   * @param {RunRequest} request
   * @returns {PlainValue[]}
   */
  run({ feeds, outputs, timeout }) {
    return this.#instance.call((frame) => {
      const { native } = frame;
      /** @param {readonly string[]} names */
      const putNames = (names) => frame.putWords(names.map((name) => frame.putText(name)[0]));
      /** @param {string} name */
      const declared = (name) => this.description.inputs.find((input) => input.name === name)?.type ?? "float32";

      const options = frame.result(native._OrtliteRunOptionsCreate, native._OrtliteRunOptionsRelease);
      if (timeout !== undefined) frame.check(native._OrtliteRunOptionsSetTimeout(options, timeout / 1000));
      const names = putNames(feeds.map(([name]) => name));
      const values = frame.putWords(feeds.map(([name, value]) => putValue(frame, value, declared(name))));
      const wanted = outputs ? putNames(outputs) : 0;
      const count = (outputs ?? this.description.outputs).length;
      const results = frame.allocate(4 * count);
      frame.check(
        native._OrtliteSessionRun(this.#session, options, names, values, feeds.length, wanted, results, count),
      );
      const handles = Array.from(frame.words(results, count));
      frame.defer(() => handles.forEach((handle) => native._OrtliteValueRelease(handle)));
      return handles.map((handle) => getValue(frame, handle));
    });
  }

  release() {
    this.#instance.release((native) => native._OrtliteSessionRelease(this.#session));
  }
}
