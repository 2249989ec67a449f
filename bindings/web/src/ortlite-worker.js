// The script of a worker, which holds one model. remote_model.js is the other end.
import { OrtliteError, messageOf } from "./error.js";
import { Model } from "./model.js";
import { node } from "./node.js";
import { tensorsIn } from "./values.js";

/** @import { Progress } from "./progress.js" */
/** @import { Answer, Question } from "./remote_model.js" */

const port = node?.threads.parentPort;

/** @type {Model} */
let model;

/**
 * @param {Answer} answer
 * @param {ArrayBuffer[]} [transfer]
 */
function reply(answer, transfer = []) {
  if (port) port.postMessage(answer, transfer);
  else postMessage(answer, { transfer });
}

/** @param {Question} question */
async function serve(question) {
  if ("release" in question) {
    try {
      return model?.release();
    } finally {
      if (port) port.close();
      else close();
    }
  }
  try {
    if ("load" in question) {
      /** @param {Progress} progress */
      const onProgress = (progress) => reply({ progress });
      model = await Model.load(question.code, question.load, question.load.reportsProgress ? { onProgress } : {});
      return reply({ result: model.description });
    }
    const result = model.run(question.run);
    const arrays = result.flatMap(tensorsIn).flatMap(({ data }) => (Array.isArray(data) ? [] : [data]));
    reply({ result }, /** @type {ArrayBuffer[]} */ (arrays.map((array) => array.buffer)));
  } catch (error) {
    reply({ kind: error instanceof OrtliteError ? error.kind : "internal", message: messageOf(error) });
  }
}

if (port) port.on("message", serve);
else addEventListener("message", (event) => serve(event.data));
