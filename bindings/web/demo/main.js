import { byId } from "./elements.js";
import { InputRow } from "./input_row.js";
import { isNpy, parseNpy } from "./npy.js";
import { messageOf } from "./src/error.js";
import { InferenceSession, Tensor } from "./src/index.js";
import { mapsCard, tensorCard } from "./tensor_card.js";

/** @import { Samples } from "./input_row.js" */
/** @import { Progress, Value } from "./src/index.js" */

/** @type {File | string | undefined} The example is an address. */
let modelFile;
/** @type {Map<string, File>} Whatever is no model and no input may be a model's weights. */
const dataFiles = new Map();
/** @type {Samples} */
const samples = new Map();
/** @type {InferenceSession | undefined} */
let session;
/** @type {InputRow[]} */
let rows = [];
let tasks = Promise.resolve();

/**
 * Tasks run one after the other, and each says how it went.
 * @param {string} activity
 * @param {() => Promise<string>} task
 */
function perform(activity, task) {
  tasks = tasks.then(async () => {
    byId("run").toggleAttribute("disabled", true);
    byId("error").textContent = "";
    byId("status").textContent = activity;
    byId("status").textContent = await task().catch((error) => {
      byId("error").textContent = `Error: ${messageOf(error)}`;
      return "";
    });
    byId("run").toggleAttribute("disabled", false);
  });
}

/** @param {HTMLElement[]} cards */
function showResults(cards) {
  for (const link of byId("results").querySelectorAll("a")) URL.revokeObjectURL(link.href);
  byId("results").replaceChildren(...cards);
}

/** @param {File} file */
const isModel = (file) => /\.onnx$/i.test(file.name);

/**
 * Returns whether the model must be loaded again.
 * @param {File} file
 */
async function keep(file) {
  const holdsArray = isNpy(new Uint8Array(await file.slice(0, 8).arrayBuffer()));
  if (holdsArray || file.type.startsWith("image/") || /\.npy$/i.test(file.name)) {
    const isPicture = !holdsArray && file.type.startsWith("image/");
    const sample = isPicture ? await createImageBitmap(file) : parseNpy(new Uint8Array(await file.arrayBuffer()));
    samples.delete(file.name);
    samples.set(file.name, sample);
    return false;
  }
  if (isModel(file)) modelFile = file;
  else dataFiles.set(file.name, file);
  return true;
}

/** @param {Progress} progress */
function showProgress({ loaded, total }) {
  /** @param {number} bytes */
  const size = (bytes) => (bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`);
  const bar = byId("progress");
  bar.hidden = false;
  if (total) bar.setAttribute("value", String(loaded / total));
  else bar.removeAttribute("value");
  byId("status").textContent = `Loading… ${size(loaded)}${total ? ` of ${size(total)}` : ""}`;
}

/** @param {File | string} file */
async function load(file) {
  await session?.release();
  session = undefined;
  byId("model").hidden = true;
  showResults([]);
  const externalData = Array.from(dataFiles, ([path, data]) => ({ path, data }));
  const options = { externalData, worker: true, onProgress: showProgress };
  session = await InferenceSession.create(file, options).finally(() => (byId("progress").hidden = true));
  byId("model-name").textContent = typeof file === "string" ? file : file.name;
  byId("model").hidden = false;
}

/**
 * Each input takes the file that has its name. Without one, the first input takes the newest of the others.
 * @param {(row: InputRow) => string[]} filesFor
 */
function assign(filesFor) {
  const stem = (/** @type {string} */ file) => file.replace(/\.[^.]*$/, "");
  for (const row of rows) {
    const files = filesFor(row);
    const newest = files.filter((file) => !rows.some(({ name }) => name === stem(file))).at(-1);
    row.refresh(files.find((file) => stem(file) === row.name) ?? (row === rows[0] ? newest : undefined));
  }
}

/**
 * @param {File[]} files
 * @param {string} [address] That of a model to go with them.
 */
async function take(files, address) {
  // Many a model has a model.onnx.data, and would run with another's weights.
  if (modelFile && (address || files.some(isModel))) dataFiles.clear();
  modelFile = address ?? modelFile;
  let changed = !session || Boolean(address);
  const faults = [];
  for (const file of files) {
    try {
      changed = (await keep(file)) || changed;
    } catch (error) {
      faults.push(`${file.name}: ${messageOf(error)}`);
    }
  }
  byId("error").textContent = faults.map((fault) => `Error: ${fault}`).join("\n");
  if (!modelFile) return "Now add the model: a file whose name ends in .onnx.";
  const start = performance.now();
  if (changed) {
    await load(modelFile);
    rows = session?.inputMetadata.map((input) => new InputRow(input, samples)) ?? [];
    byId("inputs").replaceChildren(...rows.map((row) => row.element));
    assign((row) => [...samples.keys()].filter((file) => row.fits(file)));
  }
  assign(() => files.map((file) => file.name).filter((name) => samples.has(name)));
  return changed ? `Loaded in ${(performance.now() - start).toFixed(0)} ms.` : "";
}

async function run() {
  if (!session) return "";
  showResults([]);
  const feeds = Object.fromEntries(rows.map((row) => [row.name, row.tensor()]));
  byId("stop").hidden = false;
  const start = performance.now();
  /** @type {Record<string, Value>} */
  const results = await session.run(feeds).finally(() => (byId("stop").hidden = true));
  const milliseconds = performance.now() - start;
  const inputs = Object.entries(feeds).map(([name, tensor]) => tensorCard("Input", name, tensor));
  const outputs = Object.entries(results).flatMap(([name, value]) => {
    const parts = [value ?? []].flat();
    const maps = parts.filter((part) => part instanceof Map);
    const cards = parts.filter((part) => part instanceof Tensor).map((tensor) => tensorCard("Output", name, tensor));
    return maps.length > 0 ? [mapsCard(name, maps)] : cards;
  });
  showResults([...inputs, ...outputs]);
  return `Ran in ${milliseconds.toFixed(1)} ms. The first run at a shape includes planning.`;
}

/** @param {string} name */
async function exampleFile(name) {
  return new File([await (await fetch(name)).blob()], name);
}

/** @param {FileList | null | undefined} list */
function offer(list) {
  const files = [...(list ?? [])];
  if (files.length > 0) perform("Loading…", () => take(files));
}

const picker = /** @type {HTMLInputElement} */ (byId("files"));
picker.onchange = () => {
  offer(picker.files);
  picker.value = "";
};
byId("choose").onclick = () => picker.click();
byId("run").onclick = () => perform("Running…", run);
byId("stop").onclick = () => {
  session?.release(); // Nothing else ends a run.
  perform("Loading…", () => load(/** @type {File | string} */ (modelFile)).then(() => "Stopped."));
};
byId("example").onclick = () => perform("Loading…", async () => take([await exampleFile("noisy.npy")], "upscale.onnx"));

// The whole page takes files, or a near miss would make the browser open them.
for (const kind of /** @type {const} */ (["dragover", "dragleave", "drop"])) {
  addEventListener(kind, (event) => {
    event.preventDefault();
    document.body.classList.toggle("dragging", kind === "dragover");
    if (kind === "drop") offer(event.dataTransfer?.files);
  });
}
