// Usage: node --expose-gc --stress-compaction churn.js SECONDS
// Turn N makes functions and a module of WebAssembly with N in their names, heats them and drops them.
// Meanwhile the process has the title N. They are alike in all else, and so take each other's places.
"use strict";
const { numberedClass, wasm } = require("./common.js");

for (let turn = 1000000, end = Date.now() + 1000 * process.argv[2]; Date.now() < end; turn++) {
  const made = numberedClass(turn);
  const counter = wasm([`first${turn}`, `second${turn}`], () => {});
  process.title = String(turn);
  for (let i = 0; i < 300; i++) made[`outer${turn}`](i === 200 ? 9999.5 : 9999);
  counter(3000000);
  process.title = "between";
  if (turn % 4 === 0) gc();
}
