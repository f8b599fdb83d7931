// Builds the call tree that is shown, which depends on the switches for processes and modules.
//
// A label is what a box says. Frames with one label under one parent become one node, whatever
// their files. Node 0 is the root, and a node comes after its parent.

const NO_FRAME = -1;

function labelFrames(hasModules) {
  const labels = [{ name: "all", kind: "" }];
  const ids = new Map();
  const add = (key, label) => ensure(ids, key, () => labels.push(label) - 1);
  // Two builds may lie in different folders, so a comparison goes by the module alone.
  const keyOf = isComparison ? moduleOf : (file) => file;
  const fileOf = (frame) => (hasModules && isManaged(frame) ? keyOf(frame.file) : "");
  const modules = nameModules(new Set(frames.map(fileOf)));
  const ofFrame = Int32Array.from(frames, (frame) => {
    const [{ name, kind }, file] = [frame, fileOf(frame)];
    const shown = file ? `${name} (${modules.get(file)})` : name;
    return add(`${kind}\n${name}\n${file}`, { name: shown, kind });
  });
  // Two captures have no pids in common, so a comparison goes by the name alone.
  const ofContext = Int32Array.from(contexts, ({ process, pid }) => {
    const name = (process || "[unknown process]") + (isComparison || !pid ? "" : ` (pid ${pid})`);
    return add(name, { name, kind: "process" });
  });
  return { labels, ofFrame, ofContext };
}

// Finds or adds nodes. Most have one child, which is found without the hash table.
class TreeBuilder {
  constructor(capacity) {
    this.size = 1;
    this.hashed = 0;
    this.slots = new Int32Array(1024);
    this.resize(capacity + 1);
    this.frame[0] = NO_FRAME;
  }

  resize(capacity) {
    for (const key of ["parent", "label", "frame", "child", "sibling", "isMixed"]) {
      const array = new (key === "isMixed" ? Uint8Array : Int32Array)(capacity);
      array.set(this[key] ?? []);
      this[key] = array;
    }
  }

  slotOf(parent, label) {
    const mask = this.slots.length - 1;
    const hash = Math.imul(Math.imul(parent, 0x9e3779b1) ^ label, 0x85ebca6b);
    for (let slot = (hash ^ (hash >>> 15)) & mask; ; slot = (slot + 1) & mask) {
      const node = this.slots[slot];
      if (!node || (this.parent[node] === parent && this.label[node] === label)) return slot;
    }
  }

  hash(node) {
    if (2 * ++this.hashed > this.slots.length) {
      const old = this.slots;
      this.slots = new Int32Array(4 * old.length);
      for (const at of old) if (at) this.slots[this.slotOf(this.parent[at], this.label[at])] = at;
    }
    this.slots[this.slotOf(this.parent[node], this.label[node])] = node;
  }

  nodeFor(parent, label, frame) {
    const first = this.child[parent];
    const known =
      first && (this.label[first] === label ? first : this.slots[this.slotOf(parent, label)]);
    if (known) {
      this.isMixed[known] |= this.frame[known] !== frame;
      return known;
    }
    const node = this.size++;
    if (node === this.parent.length) this.resize(2 * node);
    this.parent[node] = parent;
    this.label[node] = label;
    this.frame[node] = frame;
    if (first) {
      this.sibling[node] = this.sibling[first];
      this.sibling[first] = node;
      this.hash(node);
    } else {
      this.child[parent] = node;
    }
    return node;
  }
}

function buildTree(hasProcesses, hasModules) {
  const { labels, ofFrame, ofContext } = labelFrames(hasModules);
  const built = new TreeBuilder(stacks.parent.length);
  const rootLabel = (row) => (hasProcesses ? ofContext[rows.context[row]] : 0);
  const nodeOfRow = new Int32Array(rows.length);
  // What each node of the stacks has become, and under which root that was, plus one.
  const became = new Int32Array(stacks.parent.length);
  const under = new Int32Array(stacks.parent.length);
  const path = [];
  for (const row of groupBy(rows.length, labels.length, rootLabel).items) {
    const root = hasProcesses ? built.nodeFor(0, rootLabel(row), NO_FRAME) : 0;
    let source = stacks.leaf[rows.stack[row]];
    for (; source && under[source] !== root + 1; source = stacks.parent[source]) path.push(source);
    let node = source ? became[source] : root;
    while (path.length) {
      source = path.pop();
      const frame = stacks.frame[source];
      node = became[source] = built.nodeFor(node, ofFrame[frame], frame);
      under[source] = root + 1;
    }
    nodeOfRow[row] = node;
  }
  return Object.assign(built, { slots: null, labels, nodeOfRow, hasProcesses });
}
