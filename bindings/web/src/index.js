import * as ort from "./api.js";

export * from "./api.js";
export default ort;
