// Draws what `ortlite inspect --nodes --plan --json` prints. Names from the model become text nodes, never markup.
"use strict";

const model = JSON.parse(document.getElementById("data").textContent);
const steps = model.steps ?? [];
const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "onclick") element.addEventListener("click", value);
    else element.setAttribute(name, value);
  }
  for (const child of children) element.append(typeof child === "string" ? visible(child) : child);
  return element;
}
const html = (tag, attributes = {}, children = []) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, children = []) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const row = (cells, attributes = {}, tag = "td") => html("tr", attributes, cells.map((cell) => html(tag, {}, [cell])));

// Control characters and those that reverse the direction of text are spelled out.
function visible(text) {
  const escape = (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0");
  return text.replace(/[\0-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, escape);
}
const shorten = (text, most) => (text.length > most ? text.slice(0, most - 1) + "\u2026" : text);

function scaled(amount, base, units) {
  let power = 0;
  for (; amount >= base && power < units.length - 1; ++power) amount /= base;
  return `${Number(amount.toPrecision(3))} ${units[power]}`.trim();
}
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const countText = (count) => scaled(count, 1000, ["", "k", "M", "G", "T", "P"]);
const shapeText = (shape) => (shape ? `[${shape.map((size) => size ?? "?").join(",")}]` : "");

function declaredText({ dtype, shape, sequence, key_dtype }) {
  const map = key_dtype ? `${sequence ? "maps" : "map"} from ${key_dtype} to ` : "";
  return (sequence ? "sequence of " : "") + map + (dtype ?? "any type") + shapeText(shape);
}

const tensors = new Map(model.tensors.map((tensor) => [tensor.name, tensor]));
const typeText = (name) => (tensors.has(name) ? tensors.get(name).dtype + shapeText(tensors.get(name).shape) : "");
const problems = new Map(model.unsupported.map((problem) => [problem.node, problem.reason]));
const stepOfNode = new Map();
steps.forEach((step, number) => {
  for (const name of step.nodes) {
    if (!stepOfNode.has(name) || step.flops > steps[stepOfNode.get(name)].flops) stepOfNode.set(name, number);
  }
});

function familyOf(operators) {
  if (/Conv|MatMul|Gemm|Attention|Einsum|LSTM|GRU|RNN/.test(operators)) return "product";
  if (/Norm|Reduce|Softmax/.test(operators)) return "norm";
  if (/Pool|Resize|Upsample|Sample/.test(operators)) return "window";
  return /^$|Pad|[sS]hape|Transpose|Concat|Slice|Split|queeze|Flatten|Gather|Expand|Tile|Cast|Identity/.test(operators)
    ? "move"
    : "element";
}

// The graph

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [150, 34, 16, 18, 24];

// A box for each input, output and node. Nodes that only prepare constants are left out.
function makeBoxes() {
  const boxes = [];
  const producers = new Map();
  const add = (node, title, port) => {
    const sources = [...new Set(node.inputs.map((name) => producers.get(name)))].filter(Boolean);
    const fromConstants = node.inputs.length > 0 && sources.length === 0;
    if (fromConstants && !port && !problems.has(node.name)) return;
    const box = { node, title, port, sources, uses: [] };
    for (const source of sources) source.uses.push(box);
    for (const name of node.outputs) producers.set(name, box);
    boxes.push(box);
  };
  const port = (value, kind, inputs, outputs) => {
    const attributes = { declared: declaredText(value) };
    add({ name: value.name, op_type: kind, inputs, outputs, attributes }, value.name, true);
  };
  for (const input of model.inputs) if (!input.has_default) port(input, "Input", [], [input.name]);
  for (const node of model.nodes) add(node, node.op_type, false);
  for (const output of model.outputs) port(output, "Output", [output.name], []);
  return boxes;
}

// Each box lies one layer below its deepest source, as near to the middle of its sources as its neighbours allow.
function arrange(boxes) {
  const layers = [];
  for (const box of boxes) {
    box.layer = box.sources.reduce((deepest, source) => Math.max(deepest, source.layer + 1), 0);
    (layers[box.layer] ??= []).push(box);
  }
  layers.forEach((layer, depth) => {
    for (const box of layer) {
      const near = box.sources.filter((source) => source.layer === depth - 1);
      box.wish = near.reduce((sum, source) => sum + source.x / near.length, 0) * 0.9;
      box.y = depth * (HEIGHT + GAP_Y);
    }
    layer.sort((a, b) => a.wish - b.wish);
    let next = -Infinity;
    for (const box of layer) next = (box.x = Math.max(next, box.wish)) + WIDTH + GAP_X;
    const drift = layer.reduce((sum, box) => sum + (box.x - box.wish) / layer.length, 0);
    for (const box of layer) box.x -= drift;
  });
  return layers;
}

// An edge that skips layers runs down beside them, on the nearer side, and farther out the longer it is.
function route(from, to, layers) {
  const [x1, y1, x2, y2] = [from.x, from.y + HEIGHT, to.x, to.y];
  const bend = (ax, ay, bx) => `C${ax},${ay + GAP_Y * 0.7} ${bx},${ay + GAP_Y * 0.3} ${bx},${ay + GAP_Y}`;
  if (to.layer === from.layer + 1) return { x: x1, path: `M${x1},${y1}${bend(x1, y1, x2)}` };
  let [left, right] = [Infinity, -Infinity];
  for (let depth = from.layer + 1; depth < to.layer; ++depth) {
    left = Math.min(left, layers[depth][0].x);
    right = Math.max(right, layers[depth].at(-1).x);
  }
  const clearance = WIDTH / 2 + 4 + 7 * Math.log2(to.layer - from.layer);
  const x = right - x1 <= x1 - left ? right + clearance : left - clearance;
  return { x, path: `M${x1},${y1}${bend(x1, y1, x)}V${y2 - GAP_Y}${bend(x, y2 - GAP_Y, x2)}` };
}

function drawGraph(boxes) {
  const layers = arrange(boxes);
  const graph = byId("graph");
  let [left, right] = [0, 0];
  for (const box of boxes) {
    [left, right] = [Math.min(left, box.x - WIDTH / 2), Math.max(right, box.x + WIDTH / 2)];
    for (const source of box.sources) {
      const { x, path } = route(source, box, layers);
      [left, right] = [Math.min(left, x), Math.max(right, x)];
      graph.append(svg("path", { class: "edge", d: path }));
    }
  }
  for (const box of boxes) {
    const { node } = box;
    const shape = shapeText(tensors.get(box.port ? node.name : node.outputs[0])?.shape);
    const attributes = { transform: `translate(${box.x},${box.y})`, onclick: () => choose(box) };
    box.element = svg("g", { class: !box.port && problems.has(node.name) ? "node bad" : "node", ...attributes }, [
      svg("title", {}, [node.name]),
      svg("rect", {
        class: box.port ? "port" : familyOf(node.op_type),
        ...{ x: -WIDTH / 2, width: WIDTH, height: HEIGHT, rx: box.port ? HEIGHT / 2 : 4 },
      }),
      svg("text", { y: 15 }, [shorten(visible(box.title), 20)]),
      svg("text", { y: 28, class: "muted" }, [shorten(visible(shape || (box.port ? node.op_type : node.name)), 24)]),
    ]);
    graph.append(box.element);
  }
  const [width, height] = [right - left + 2 * MARGIN, layers.length * (HEIGHT + GAP_Y) + 2 * MARGIN];
  graph.setAttribute("viewBox", `${left - MARGIN} ${-MARGIN} ${width} ${height}`);

  const pane = byId("graph-scroll");
  let zoom = 1;
  const zoomTo = (wanted) => {
    const factor = Math.min(2, Math.max(0.02, wanted)) / zoom;
    const [x, y] = [pane.scrollLeft + pane.clientWidth / 2, pane.scrollTop + pane.clientHeight / 2];
    zoom *= factor;
    fill(graph, { width: width * zoom, height: height * zoom }, []);
    pane.scrollTo(x * factor - pane.clientWidth / 2, y * factor - pane.clientHeight / 2);
  };
  zoomTo(Math.max(0.7, Math.min(1, (pane.clientWidth - 16) / width)));
  pane.scrollTo((MARGIN - left) * zoom - pane.clientWidth / 2, 0);
  byId("zoom-in").addEventListener("click", () => zoomTo(zoom * 1.4));
  byId("zoom-out").addEventListener("click", () => zoomTo(zoom / 1.4));
}

// The arena

const PLOT = { left: 64, top: 8, width: 720, height: 190 };
const stepX = (step) => PLOT.left + (PLOT.width * step) / steps.length;
const blocks = model.arena ?? [];
const marker = svg("rect", { class: "now", y: PLOT.top, height: PLOT.height, width: 0 });

function drawArena() {
  const plot = byId("arena");
  if (blocks.length === 0) {
    plot.remove();
    byId("arena-caption").append(model.steps ? "This plan needs no arena." : "There is no plan.");
    return;
  }
  const top = blocks.reduce((most, block) => Math.max(most, block.offset + block.bytes), 1);
  const bytesY = (bytes) => PLOT.top + PLOT.height * (1 - bytes / top);
  const label = (x, y, anchor, text) => svg("text", { class: "muted", x, y, "text-anchor": anchor }, [text]);
  plot.setAttribute("viewBox", `0 0 ${PLOT.left + PLOT.width + 8} ${PLOT.top + PLOT.height + 18}`);
  for (const share of [0, 0.25, 0.5, 0.75, 1]) {
    const y = bytesY(share * top);
    plot.append(svg("line", { class: "grid", x1: PLOT.left, x2: PLOT.left + PLOT.width, y1: y, y2: y }));
    plot.append(label(PLOT.left - 6, y + 3, "end", bytesText(share * top)));
  }
  for (let step = 0; step < steps.length; step += Math.ceil(steps.length / 10)) {
    plot.append(label(stepX(step + 0.5), PLOT.top + PLOT.height + 14, "middle", step ? `${step}` : "step 0"));
  }
  for (const block of blocks) {
    const writer = steps[block.first_step];
    const what = block.scratch ? "scratch" : shapeText(writer.output_shape);
    block.element = svg(
      "rect",
      {
        class: `block ${block.scratch ? "scratch" : familyOf(writer.op_types.join())}`,
        x: stepX(block.first_step),
        width: stepX(block.last_step + 1) - stepX(block.first_step),
        y: bytesY(block.offset + block.bytes),
        height: Math.max(0.5, (PLOT.height * block.bytes) / top),
        onclick: () => chooseStep(block.first_step),
      },
      [svg("title", {}, [`${writer.kernel}: ${what}, ${bytesText(block.bytes)}`])],
    );
    plot.append(block.element);
  }
  plot.append(marker);
  byId("arena-caption").append(
    "Each block is a tensor at its offset, from the step that writes it to the last that reads it. Dashed ones are scratch.",
  );
}

// The plan, and what is chosen

const stepRows = steps.map((step, number) => {
  const cells = [step.kernel, shapeText(step.output_shape), step.layout, step.flops ? countText(step.flops) : ""];
  return row([`${number}`, ...cells, shorten(step.op_types.join(" + "), 70)], {
    class: "pick",
    onclick: () => chooseStep(number),
  });
});

function showDetails(title, facts) {
  byId("details").replaceChildren(html("h2", {}, [title]), html("table", {}, facts.map((fact) => row(fact))));
}

function stepFacts(number) {
  const step = steps[number];
  const facts = [["kernel", `${step.kernel}, step ${number}`]];
  if (step.layout) facts.push(["layout", step.layout]);
  if (step.nodes.length > 1) facts.push(["fuses", step.nodes.join(", ")]);
  return facts;
}

function highlight(box, number) {
  for (const element of document.querySelectorAll(".chosen, .fused")) element.classList.remove("chosen", "fused");
  box?.element.classList.add("chosen");
  marker.setAttribute("width", 0);
  if (number === undefined) return;
  const names = new Set(steps[number].nodes);
  for (const other of boxes) if (!other.port && names.has(other.node.name)) other.element.classList.add("fused");
  for (const block of blocks) if (block.first_step === number) block.element.classList.add("chosen");
  fill(marker, { x: stepX(number), width: Math.max(2, PLOT.width / steps.length) }, []);
  stepRows[number].classList.add("chosen");
  byId("plan").scrollTop = stepRows[number].offsetTop - 60;
}

function choose(box, number = box.port ? undefined : stepOfNode.get(box.node.name)) {
  const { node } = box;
  const facts = !box.port && problems.has(node.name) ? [["problem", problems.get(node.name)]] : [];
  for (const name of node.inputs) {
    facts.push([tensors.get(name)?.constant ? "constant" : "reads", `${name}  ${typeText(name)}`]);
  }
  for (const name of node.outputs) facts.push(["gives", `${name}  ${typeText(name)}`]);
  facts.push(...Object.entries(node.attributes), ...(number === undefined ? [] : stepFacts(number)));
  showDetails(`${node.op_type}  ${node.name}`, facts);
  highlight(box, number);
}

function reveal(box, number) {
  choose(box, number);
  box.element.scrollIntoView({ block: "center", inline: "center" });
}

function chooseStep(number) {
  const own = boxes.filter((box) => !box.port && steps[number].nodes.includes(box.node.name));
  if (own.length > 0) return reveal(own.find((box) => familyOf(box.node.op_type) === "product") ?? own[0], number);
  showDetails(`Step ${number}`, stepFacts(number));
  highlight(undefined, number);
}

function enableSearch() {
  const field = byId("search");
  let [found, next] = [[], 0];
  const step = () => {
    if (found.length > 0) reveal(found[next % found.length]);
    byId("matches").textContent = field.value ? `${found.length ? (next++ % found.length) + 1 : 0}/${found.length}` : "";
  };
  field.addEventListener("input", () => {
    const wanted = field.value.toLowerCase();
    const has = ({ node }) => [node.name, node.op_type, ...node.outputs].some((text) => text.toLowerCase().includes(wanted));
    [found, next] = [wanted ? boxes.filter(has) : [], 0];
    step();
  });
  field.addEventListener("keydown", (event) => event.key === "Enter" && step());
}

function drawSummary() {
  document.title = `${visible(model.model)} \u2013 ortlite`;
  fill(byId("title"), {}, [model.model]);
  const opsets = Object.entries(model.opsets).map(([domain, version]) => `${domain || "ai.onnx"} ${version}`);
  const fed = model.inputs.filter((input) => !input.has_default);
  const facts = {
    Inputs: fed.map((input) => `${input.name} ${shapeText(input.planned_shape ?? input.shape)}`).join(", "),
    Opsets: opsets.join(", "),
    Nodes: `${model.nodes.length}`,
    Steps: model.steps && `${steps.length}`,
    Parameters: `${countText(model.parameters)} (${bytesText(model.parameter_bytes)})`,
    FLOPs: model.steps && countText(model.flops),
    Arena: model.steps && bytesText(model.arena_bytes),
  };
  for (const [name, value] of Object.entries(facts)) {
    if (value) byId("facts").append(html("div", {}, [html("dt", {}, [name]), html("dd", { title: value }, [value])]));
  }
  const counts = Object.entries(model.operators).sort((a, b) => b[1] - a[1]);
  fill(byId("operators"), {}, [counts.map(([name, count]) => `${count}\u00a0${name}`).join(",  ")]);

  const head = html("thead", {}, [row(["step", "kernel", "output", "layout", "FLOPs", "operators"], {}, "th")]);
  byId("plan").append(html("table", {}, [head, html("tbody", {}, stepRows)]));
  byId("plan-pane").hidden = byId("arena-pane").hidden = !model.steps;
}

function drawProblems() {
  if (!model.error) return;
  const rows = model.unsupported.map(({ node, op_type, reason }) => {
    const box = boxes.find((each) => !each.port && each.node.name === node);
    return row([shorten(op_type, 40), shorten(node, 40), reason], box ? { class: "pick", onclick: () => reveal(box) } : {});
  });
  const title = html("h2", {}, [model.loads ? "There is no plan" : "The model does not load"]);
  fill(byId("problems"), {}, [title, html("table", {}, rows), html("p", { class: "muted" }, [model.error])]).hidden = false;
}

const boxes = makeBoxes();
drawSummary();
drawGraph(boxes);
drawArena();
drawProblems();
enableSearch();
const first = boxes.find((box) => !box.port && stepOfNode.has(box.node.name)) ?? boxes[0];
if (first) choose(first);
