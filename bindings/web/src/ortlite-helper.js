// The script of a helper: a thread of an instance of the module. threads.js is the other end.
import { instantiate } from "./native.js";
import { node } from "./node.js";

/** @import { HelperStart } from "./threads.js" */

const port = node?.threads.parentPort;

/** @param {string | null} failure */
function report(failure) {
  if (port) port.postMessage(failure);
  else postMessage(failure);
}

/** @param {HelperStart} start */
async function help({ code, memory, stack }) {
  let native;
  try {
    native = await instantiate(code, memory);
    native.stackPointer.value = stack;
    native._OrtliteWebHelperJoin(stack);
    report(null);
    native._OrtliteWebHelperServe();
  } catch (error) {
    native?._OrtliteWebHelperCrashed(); // A thread that waits for this one cannot receive a message.
    report(String(error));
  }
}

if (port) port.on("message", help);
else addEventListener("message", (event) => help(event.data));
