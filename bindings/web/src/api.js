export { env } from "./env.js";
export { OrtliteError } from "./error.js";
export { clearModelCache } from "./model_cache.js";
export { InferenceSession } from "./session.js";
export { Tensor } from "./tensor.js";

/** @typedef {import("./error.js").ErrorKind} ErrorKind */
/** @typedef {import("./images.js").FromImageOptions} FromImageOptions */
/** @typedef {import("./images.js").ToImageOptions} ToImageOptions */
/** @typedef {import("./maps.js").ValueMap} ValueMap */
/** @typedef {import("./model.js").ValueMetadata} ValueMetadata */
/** @typedef {import("./options.js").RunOptions} RunOptions */
/** @typedef {import("./options.js").SessionOptions} SessionOptions */
/** @typedef {import("./progress.js").Progress} Progress */
/** @typedef {import("./session.js").Value} Value */
/** @typedef {import("./types.js").TensorData} TensorData */
/** @typedef {import("./types.js").TensorType} TensorType */

/**
 * onnxruntime's names for the types.
 * @typedef {import("./images.js").ImageFormat} ImageFormat
 * @typedef {import("./images.js").ImageTensorLayout} ImageTensorLayout
 * @typedef {FromImageOptions} TensorFromImageBitmapOptions
 * @typedef {FromImageOptions} TensorFromImageDataOptions
 * @typedef {FromImageOptions} TensorFromImageElementOptions
 * @typedef {FromImageOptions} TensorFromUrlOptions
 * @typedef {ToImageOptions} TensorToDataUrlOptions
 * @typedef {ToImageOptions} TensorToImageDataOptions
 */
