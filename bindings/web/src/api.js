export { env } from "./env.js";
export { OrtliteError } from "./error.js";
export { InferenceSession } from "./session.js";
export { Tensor } from "./tensor.js";

/** @typedef {import("./error.js").ErrorKind} ErrorKind */
/** @typedef {import("./maps.js").ValueMap} ValueMap */
/** @typedef {import("./model.js").ValueMetadata} ValueMetadata */
/** @typedef {import("./options.js").RunOptions} RunOptions */
/** @typedef {import("./options.js").SessionOptions} SessionOptions */
/** @typedef {import("./session.js").Value} Value */
/** @typedef {import("./types.js").TensorData} TensorData */
/** @typedef {import("./types.js").TensorType} TensorType */
