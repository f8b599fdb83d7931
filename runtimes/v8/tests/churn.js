// Usage: node --expose-gc --stress-compaction churn.js SECONDS
// Turn N makes functions and a module of WebAssembly with N in their names, heats them and drops them.
// Meanwhile the process has the title N. They are alike in all else, and so take each other's places.
"use strict";
const vm = require("vm");
const { wasm } = require("./common.js");

for (let turn = 1000000, end = Date.now() + 1000 * process.argv[2]; Date.now() < end; turn++) {
  const source = `(class Class${turn} {
    static inner${turn}(i) { return i % 7 ? i : -i; }
    static outer${turn}(count) {
      let sum = 0;
      for (let i = 0; i < count; i++) sum += this.inner${turn}(i);
      return sum;
    }
  })`;
  const made = vm.runInThisContext(source, { filename: `script${turn}.js` });
  const counter = wasm([`first${turn}`, `second${turn}`], () => {});
  process.title = String(turn);
  for (let i = 0; i < 300; i++) made[`outer${turn}`](i === 200 ? 9999.5 : 9999);
  counter(3000000);
  process.title = "between";
  if (turn % 4 === 0) gc();
}
