// Draws the profile that flamegraph.c has written. Names reach the page only as text.
//
// The stacks are one tree in flat arrays. What is drawn is made of boxes, whose children are worked
// out when a box is first wide enough to see; and only the rows in the window are painted.
"use strict";

const ROW = 18;
const NARROWEST = 0.4;
const FONT = "12px ui-monospace, monospace";
const HUES = new Map(
  Object.entries({ native: 32, kernel: 205, jit: 120, php: 265, python: 75, java: 150 }),
);
const GREY = ["", "synthetic", "state"];

const $ = (id) => document.getElementById(id);
const profile = JSON.parse($("profile").textContent);
const nameOf = (frame) => (frame < 0 ? "all" : profile.strings[profile.frames[2 * frame]]);
const addedAs = (frame) => profile.added[profile.frames[2 * frame + 1]];
const kindOf = (frame) => addedAs(frame) ?? profile.strings[profile.frames[2 * frame + 1]] ?? "";

// Node 0 is the root, and a node comes after its parent.
function readTree(numbers) {
  const parents = [0];
  const frames = [-1];
  const rows = [];
  const path = [0];
  for (let at = 0; at < numbers.length; ) {
    const [context, count, weight, shared, more] = numbers.slice(at, (at += 5));
    path.length = shared + 1;
    for (const end = at + more; at < end; at++) {
      parents.push(path[path.length - 1]);
      path.push(frames.push(numbers[at]) - 1);
    }
    // The marker is the root frame, or follows the one that holds the target's labels.
    const isTruncated = path.slice(1, 3).some((node) =>
      nameOf(frames[node]).startsWith("[truncated") && addedAs(frames[node]) === "truncated"
    );
    rows.push({ context, count, weight, node: path[path.length - 1], isTruncated });
  }
  const children = new Int32Array(parents.length);
  const siblings = new Int32Array(parents.length);
  for (let node = parents.length - 1; node > 0; node--) {
    siblings[node] = children[parents[node]];
    children[parents[node]] = node;
  }
  return { parents, frames, rows, children, siblings };
}

const tree = readTree(profile.rows);
const state = { self: null, total: null, root: null, zoom: null, matches: null, rows: [] };

function byName(boxes) {
  return boxes.sort((a, b) => (nameOf(a.frame) < nameOf(b.frame) ? -1 : 1));
}

function calleesOf(box) {
  const boxes = [];
  for (let node = tree.children[box.node]; node; node = tree.siblings[node]) {
    if (state.total[node]) {
      boxes.push({ frame: tree.frames[node], value: state.total[node], parent: box, node });
    }
  }
  return byName(boxes);
}

// An inverted box holds, for each stack through it, the next node towards the root and its value.
function callersOf(box) {
  const boxes = new Map();
  box.next.forEach((node, i) => {
    if (!node) return;
    const frame = tree.frames[node];
    if (!boxes.has(frame)) boxes.set(frame, { frame, value: 0, parent: box, next: [], values: [] });
    const caller = boxes.get(frame);
    caller.value += box.values[i];
    caller.next.push(tree.parents[node]);
    caller.values.push(box.values[i]);
  });
  box.next = box.values = null;
  return [...boxes.values()].sort((a, b) => b.value - a.value);
}

const childrenOf = (box) => (box.children ??= $("invert").checked ? callersOf(box) : calleesOf(box));

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.01 ? "<0.01%" : `${share.toFixed(2)}%`;
}

function amount(value) {
  const unit = profile.events[$("event").value]?.[1];
  const [step, names] = {
    nanoseconds: [1000, ["ns", "µs", "ms", "s"]],
    bytes: [1024, ["B", "KiB", "MiB", "GiB", "TiB"]],
  }[unit] ?? [1, [""]];
  let power = 0;
  for (; value >= step && power + 1 < names.length; power++) value /= step;
  return `${value.toLocaleString("en", { maximumFractionDigits: 2 })} ${names[power]}`;
}

function showShare(id, part, whole) {
  $(id).textContent = `${percent(part, whole)} ${id}`;
  $(id).className = part ? "short" : "";
}

// A thread is chosen by its name, or by its name and its process.
const threadKeys = ([, pid, name]) => ["", `${name}`, `${name} ${pid}`];

function select() {
  const wanted = profile.contexts.map(
    (context) => context[0] === +$("event").value && threadKeys(context).includes($("thread").value),
  );
  const rows = tree.rows.filter((row) => wanted[row.context]);
  let samples = 0;
  let truncated = 0;
  state.self = new Float64Array(tree.parents.length);
  for (const row of rows) {
    state.self[row.node] += row.weight;
    samples += row.count;
    truncated += row.isTruncated ? row.count : 0;
  }
  state.total = state.self.slice();
  for (let node = tree.parents.length - 1; node > 0; node--) {
    state.total[tree.parents[node]] += state.total[node];
  }
  state.root = { frame: -1, value: state.total[0], node: 0 };
  state.root.next = rows.map((row) => row.node);
  state.root.values = rows.map((row) => row.weight);
  $("samples").textContent = `${samples.toLocaleString("en")} samples, ${amount(state.total[0])}`;
  showShare("truncated", truncated, samples);
  showShare("lost", profile.lost, profile.taken);
  search();
  zoom(state.root);
}

function search() {
  const text = $("search").value;
  let pattern = null;
  try {
    pattern = new RegExp(text, "i");
  } catch {
    // A name such as "operator()(" is searched for as it is.
  }
  state.matches = new Uint8Array(profile.frames.length / 2).map(
    (_, frame) => text !== "" && (nameOf(frame).includes(text) || !!pattern?.test(nameOf(frame))),
  );
  const isInside = new Uint8Array(tree.parents.length);
  let matched = 0;
  for (let node = 1; text && node < isInside.length; node++) {
    isInside[node] = isInside[tree.parents[node]] || state.matches[tree.frames[node]];
    matched += isInside[node] ? state.self[node] : 0;
  }
  $("matched").textContent = text && `${percent(matched, state.total[0])} matched`;
}

// Fills in `state.rows`: the boxes that can be seen at each depth, from left to right.
function layOut(width) {
  const rows = [];
  for (let box = state.zoom; box; box = box.parent) {
    rows.push([{ box, x: 0, width, isContext: box !== state.zoom }]);
  }
  rows.reverse();
  for (let row = rows[rows.length - 1]; state.zoom.value; rows.push(row)) {
    const above = [];
    for (let { box, x } of row) {
      for (const child of childrenOf(box)) {
        const share = (width * child.value) / state.zoom.value;
        if (share >= NARROWEST) above.push({ box: child, x, width: share });
        x += share;
      }
    }
    if (!above.length) break;
    row = above;
  }
  state.rows = rows;
  $("extent").style.height = `${Math.max(rows.length * ROW, $("view").clientHeight)}px`;
}

// The root is at the bottom, or at the top if inverted.
function topOf(depth, height) {
  return $("invert").checked ? depth * ROW : height - (depth + 1) * ROW;
}

// A language has the same hue in every graph. Red is for truncation, and magenta for matches.
function hueOf(kind) {
  if (!HUES.has(kind)) {
    HUES.set(kind, 45 + [...kind].reduce((hash, c) => (31 * hash + c.codePointAt(0)) % 239, 0));
  }
  return HUES.get(kind);
}

function colour(kind, shade) {
  if (GREY.includes(kind)) return "hsl(0,0%,85%)";
  if (kind === "truncated") return "hsl(0,85%,68%)";
  return `hsl(${hueOf(kind) + (shade % 17) - 8},${78 + (shade % 13)}%,${66 + (shade % 11)}%)`;
}

function fillOf({ box, isContext }) {
  if (state.matches[box.frame]) return "hsl(305,90%,72%)";
  const shade = [...nameOf(box.frame).slice(0, 24)].reduce((sum, c) => sum + c.codePointAt(0), 0);
  return colour(isContext ? "" : kindOf(box.frame), shade);
}

function labelOf({ box, width }) {
  const room = Math.floor((width - 6) / 7.3);
  const name = nameOf(box.frame);
  if (room < 3) return "";
  return name.length <= room ? name : `${[...name.slice(0, room)].slice(0, -1).join("")}…`;
}

function paint() {
  const [canvas, view] = [$("graph"), $("view")];
  const [width, height] = [$("extent").clientWidth, view.clientHeight];
  const extent = $("extent").clientHeight;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  canvas.style.cssText = `width: ${width}px; height: ${height}px`;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = FONT;
  state.rows.forEach((row, depth) => {
    const y = topOf(depth, extent) - view.scrollTop;
    for (const cell of y > -ROW && y < height ? row : []) {
      pen.fillStyle = fillOf(cell);
      pen.fillRect(cell.x, y, cell.width > 2 ? cell.width - 1 : cell.width, ROW - 1);
      pen.fillStyle = "#111";
      pen.fillText(labelOf(cell), cell.x + 3, y + ROW - 5);
    }
  });
}

function zoom(box) {
  const view = $("view");
  const fromBottom = view.scrollHeight - view.scrollTop;
  state.zoom = box;
  layOut($("extent").clientWidth);
  if (box === state.root) view.scrollTop = $("invert").checked ? 0 : view.scrollHeight;
  else if (!$("invert").checked) view.scrollTop = view.scrollHeight - fromBottom;
  $("reset").disabled = box === state.root;
  describe(box);
  paint();
}

function describe(box) {
  $("share").textContent = `${percent(box.value, state.root.value)}, ${amount(box.value)}`;
  $("name").textContent = $("graph").title = nameOf(box.frame);
}

function boxAt({ offsetX, offsetY }) {
  const y = offsetY + $("view").scrollTop;
  const depth = Math.floor(($("invert").checked ? y : $("extent").clientHeight - y) / ROW);
  return state.rows[depth]?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
}

// What is on view, without the boxes that are too narrow to tell apart.
function toSvg() {
  const make = (parent, tag, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
    return parent?.appendChild(element) ?? element;
  };
  const rows = state.rows.map((row) => row.filter(({ width }) => width >= 3)).filter((row) => row[0]);
  const [width, height] = [$("extent").clientWidth, rows.length * ROW];
  const svg = make(null, "svg", { viewBox: `0 0 ${width} ${height}`, style: `font: ${FONT}` });
  rows.forEach((row, depth) => {
    for (const cell of row) {
      const [x, y] = [Math.round(cell.x), topOf(depth, height)];
      const size = { width: Math.round(cell.x + cell.width) - x - 1, height: ROW - 1 };
      make(svg, "rect", { x, y, ...size, fill: fillOf(cell) });
      if (labelOf(cell)) make(svg, "text", { x: x + 3, y: y + ROW - 5 }, labelOf(cell));
    }
  });
  return new XMLSerializer().serializeToString(svg);
}

function listThreads() {
  const threads = new Map();
  for (const row of tree.rows) {
    const context = profile.contexts[row.context];
    const [, key, withPid] = threadKeys(context);
    if (!threads.has(key)) threads.set(key, { count: 0, pids: new Map() });
    threads.get(key).count += row.count;
    threads.get(key).pids.set(withPid, context[1]);
  }
  $("thread").add(new Option("All threads", ""));
  for (const [key, { pids }] of [...threads].sort((a, b) => b[1].count - a[1].count)) {
    $("thread").add(new Option(profile.strings[key], key));
    for (const [withPid, pid] of pids.size > 1 && pids.size <= 20 ? pids : []) {
      $("thread").add(new Option(`\u2003${profile.strings[key]} (pid ${pid})`, withPid));
    }
  }
}

document.title = $("title").textContent = profile.title;
profile.events.forEach(([name], i) => $("event").add(new Option(profile.strings[name], i)));
$("event").hidden = profile.events.length < 2;
listThreads();
for (const kind of new Set(Array.from(new Set(tree.frames.slice(1)), kindOf))) {
  const swatch = $("legend").appendChild(document.createElement("span"));
  swatch.textContent = kind || "other";
  swatch.style.background = colour(kind, 8);
}
for (const warning of profile.warnings) {
  $("warnings").appendChild(document.createElement("li")).textContent = `Warning: ${warning}`;
  $("warnings").hidden = false;
}
$("event").onchange = $("thread").onchange = $("invert").onchange = select;
$("search").oninput = () => (search(), paint());
$("reset").onclick = () => zoom(state.root);
$("graph").onclick = (event) => boxAt(event) && zoom(boxAt(event));
$("graph").onmousemove = (event) => {
  $("graph").style.cursor = boxAt(event) ? "pointer" : "";
  describe(boxAt(event) ?? state.zoom);
};
$("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([toSvg()], { type: "image/svg+xml" }));
  Object.assign(document.createElement("a"), { href, download: "flamegraph.svg" }).click();
};
$("view").onscroll = paint;
window.onresize = () => zoom(state.zoom);
window.onkeydown = (event) => {
  if (event.key === "Escape") zoom(state.root);
  if (event.key === "/" && document.activeElement !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
};
select();
