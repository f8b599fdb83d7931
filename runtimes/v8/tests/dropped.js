// Usage: node --expose-gc --no-compilation-cache dropped.js SECONDS
// Turn N makes a script with N in its names, and meanwhile the process has the title N. Hot turns
// leave dead code behind. Cold ones compile little, so that stays intact while what it points to is reused.
"use strict";
const { numberedClass } = require("./common.js");

let turn = 1000000;

function run(calls, count) {
  const made = numberedClass(++turn);
  process.title = String(turn);
  for (let i = 0; i < calls; i++) made[`outer${turn}`](count);
  process.title = "between";
}

for (const end = Date.now() + 1000 * process.argv[2]; Date.now() < end; ) {
  for (let i = 0; i < 4; i++) run(300, 9999);
  gc();
  gc();
  for (let i = 0; i < 20; i++) run(1, 1);
}
