// Reads the profile that page.c and samples.c have written into flat arrays.
//
// The page's scripts are joined in the order of page.c, and each uses only those before it. Names
// reach the page only as text.
"use strict";

const $ = (id) => document.getElementById(id);
const profile = JSON.parse($("profile").textContent);
const isComparison = profile.sides.length > 1;

const events = profile.events.map(([name, unit, period, isUneven]) => (
  { name: profile.strings[name], unit, period, isUneven }
));

// A side is an index in `profile.sides`, where a baseline comes second.
const contexts = profile.contexts.map(([event, side, pid, process, tid, thread]) => (
  { event, side, pid, process: profile.strings[process], tid, thread }
));

const frames = Array.from({ length: profile.frames.length / 4 }, (_, id) => {
  const [name, kind, file, binary] = profile.frames.slice(4 * id, 4 * id + 4);
  return {
    name: profile.strings[name],
    kind: profile.added[kind] ?? profile.strings[kind],
    file: profile.strings[file],
    binary: profile.strings[binary],
    isCut: profile.added[kind] === "truncated" && profile.strings[name].startsWith("[truncated"),
  };
});

// Gives the numbers of a text in turn. The encoding is described at put_number() in samples.c.
function numbersOf(text) {
  let at = 0;
  return () => {
    for (let number = 0, scale = 1; ; scale *= 32) {
      const code = text.charCodeAt(at++);
      if (code < 93) number += (code - 40 - (code > 60)) * scale;
      else return number + (code - 93) * scale;
    }
  };
}

// The stacks as one tree. Node 0 is the root, and a node comes after its parent.
function readStacks({ count, nodes, text }) {
  const next = numbersOf(text);
  const [parent, frame] = [new Int32Array(nodes + 1), new Int32Array(nodes + 1)];
  const [leaf, isCut] = [new Int32Array(count), new Uint8Array(count)];
  const path = [0];
  for (let stack = 0, node = 0; stack < count; stack++) {
    let depth = next();
    for (let more = next(); more; more--) {
      parent[++node] = path[depth];
      frame[node] = next();
      path[++depth] = node;
    }
    leaf[stack] = path[depth];
    // The marker is the root frame, or follows the one that holds the target's labels.
    for (let level = 1; level <= Math.min(depth, 2); level++) {
      isCut[stack] |= frames[frame[path[level]]].isCut;
    }
  }
  return { parent, frame, leaf, isCut };
}

// The times of row i are those from `firstTime[i]` up to `firstTime[i + 1]`. They count nanoseconds
// from the capture's header, as the options --from and --until do.
function readRows({ count, timeCount, earliest, text }) {
  const next = numbersOf(text);
  const rows = {
    length: count,
    context: new Int32Array(count),
    stack: new Int32Array(count),
    count: new Float64Array(count),
    weight: new Float64Array(count),
    firstTime: new Int32Array(count + 1),
  };
  const times = {
    start: new Float64Array(timeCount),
    weight: new Float64Array(timeCount),
    isWait: new Uint8Array(timeCount),
  };
  for (let row = 0, at = 0, mean = 0; row < count; row++) {
    rows.context[row] = next();
    rows.stack[row] = next();
    rows.count[row] = next();
    const weight = next();
    rows.weight[row] = weight ? weight - 1 : mean * rows.count[row];
    mean = Math.floor(rows.weight[row] / rows.count[row]);
    const shape = next();
    const isPlain = shape % 2;
    for (let left = (shape - isPlain) / 2, start = earliest; left; left--, at++) {
      times.start[at] = start += next();
      times.isWait[at] = isPlain ? 0 : next();
      times.weight[at] = isPlain ? mean : next();
    }
    rows.firstTime[row + 1] = at;
  }
  return [rows, times];
}

const stacks = readStacks(profile.stacks);
const [rows, times] = readRows(profile.rows);
profile.stacks = profile.rows = null;
$("profile").textContent = "";

// The indexes below `length`, by their key: key k has `items` from `first[k]` up to `first[k + 1]`.
function groupBy(length, keyCount, keyOf) {
  const [first, items] = [new Int32Array(keyCount + 1), new Int32Array(length)];
  for (let i = 0; i < length; i++) first[keyOf(i)]++;
  for (let key = 0; key < keyCount; key++) first[key + 1] += first[key];
  for (let i = length; i--; ) items[--first[keyOf(i)]] = i;
  return { first, items };
}

// The item that `map` has for `key`, which `make` makes if there is none.
function ensure(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}
