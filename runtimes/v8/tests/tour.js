// Usage: node --allow-natives-syntax tour.js SECONDS DEPTH...
// Calls leaf() under every kind of stack. Each time, that prints its stack as V8 has it, and spins.
"use strict";
const fs = require("fs");
const vm = require("vm");
const { Worker, isMainThread, workerData } = require("worker_threads");
const { addon, wasm } = require("./common.js");

const [seconds, ...depths] = isMainThread ? process.argv.slice(2).map(Number) : workerData;
const natives = (code) => new Function("f", code);
Error.stackTraceLimit = Infinity;

function stackHere() {
  const holder = {};
  Error.prepareStackTrace = (_, sites) =>
    sites
      .filter((site) => !site.isAsync())
      .map((site) => {
        const file = site.getScriptNameOrSourceURL() || null;
        const isWasm = file?.startsWith("wasm:");
        const line = isWasm ? null : site.getLineNumber();
        // These are not the names of the functions themselves, but made up for the occasion.
        const name = site.getFunctionName()?.replace(/^(eval|\[.*\])$/, "");
        return [name || "(anonymous)", isWasm ? null : file, line];
      });
  Error.captureStackTrace(holder, stackHere);
  return holder.stack;
}

function leaf() {
  fs.writeSync(1, JSON.stringify(stackHere()) + "\n");
  for (const end = Date.now() + 1000 * seconds; Date.now() < end; ) {
    for (let i = 0; i < 9999; i++);
  }
  return 0;
}
natives("%NeverOptimizeFunction(f)")(leaf);

function descend(depth) {
  return depth ? descend(depth - 1) + 1 : leaf();
}

class Shape {
  constructor(isLeaf) {
    if (isLeaf) leaf();
  }
  area() {
    return this.#measure();
  }
  #measure() {
    return leaf();
  }
  get size() {
    return leaf();
  }
  static create() {
    return new Shape(true);
  }
}

function Old() {}
Old.prototype.method = function () {
  return leaf();
};

function* steps() {
  yield 1;
  yield leaf();
}

// Each tier gets functions of its own. The two inner ones are inlined, and `then` is not.
const TIERED = `(function () {
  function inner(then) {
    return then() + 1;
  }
  function middle(then) {
    return inner(then) + 1;
  }
  function outer(then) {
    return middle(then) + 1;
  }
  return [outer, middle, inner];
})()`;

// Notes the tier's name in the file "tiers" if V8 says that it has compiled the function so.
function inTier(name, compile, check, isDeoptimized) {
  const functions = vm.runInThisContext(TIERED, { filename: `${name}.js` });
  const outer = functions[0];
  functions.forEach(natives("%PrepareFunctionForOptimization(f)"));
  for (const then of [() => 1, () => 2, () => 3, () => 4]) outer(then);
  natives(compile)(outer);
  outer(() => 5);
  if (natives(`return ${check}`)(outer)) fs.appendFileSync("tiers", `${name}\n`);
  outer(isDeoptimized ? () => leaf(natives("%DeoptimizeFunction(f)")(outer)) : leaf);
}

async function tour() {
  const base = stackHere().length + 2;
  for (const depth of depths) descend(depth - base);
  new Shape().area();
  new Shape().size;
  Shape.create();
  new Old().method();
  [...steps()];
  [1].map((item) => leaf(item));
  [2, 1].sort(() => leaf());
  JSON.parse("1", () => leaf());
  "a".replace(/a/, () => leaf());
  new Proxy({}, { get: () => leaf() }).anything;
  descend.bind(null, 1)();
  eval("\n\nleaf()\n//# sourceURL=evaluated.js");
  wasm(["first", "second"], leaf)(1);
  if (process.env.PROGRAMS) addon().across(() => leaf());
  inTier("sparkplug", "%CompileBaseline(f)", "%GetOptimizationStatus(f) & 3 << 14");
  for (const end of ["", "-deoptimized"]) {
    inTier(`turbofan${end}`, "%OptimizeFunctionOnNextCall(f)", "%GetOptimizationStatus(f) & 3 << 5", end);
    if (parseInt(process.versions.v8) >= 13) {
      inTier(`maglev${end}`, "%OptimizeMaglevOnNextCall(f)", "%ActiveTierIsMaglev(f)", end);
    }
  }
  await null;
  leaf();
  setTimeout(() => leaf() || new Worker(__filename, { workerData: [seconds] }));
}

if (isMainThread) setImmediate(tour);
else new Shape().area();
