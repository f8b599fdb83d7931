// What is drawn is made of boxes, whose children are worked out when a box is first wide enough to
// see. A box has `sums`, one for each column, and the one that is its width is its `value`.

const nameOf = (box) => state.tree.labels[box.label].name;

function boxOfNode(node, parent) {
  const { label, frame, isMixed } = state.tree;
  const sums = state.total.map((column) => column[node]);
  return {
    label: label[node],
    frame: frame[node],
    isMixed: isMixed[node],
    value: sums[shownColumn()],
    node,
    parent,
    sums,
  };
}

function calleesOf(box) {
  const { child, sibling } = state.tree;
  const widths = state.total[shownColumn()];
  const boxes = [];
  for (let node = child[box.node]; node; node = sibling[node]) {
    if (widths[node]) boxes.push(boxOfNode(node, box));
  }
  return boxes.sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1));
}

// The nodes at or below `top` in which a selected stack of either side ends.
function leavesBelow(top) {
  const { child, sibling } = state.tree;
  const other = isComparison ? COLUMNS + WEIGHT : WEIGHT;
  const leaves = [];
  for (const pending = [top]; pending.length; ) {
    const node = pending.pop();
    if (state.self[WEIGHT][node] || state.self[other][node]) leaves.push(node);
    for (let below = child[node]; below; below = sibling[below]) {
      if (state.total[WEIGHT][below] || state.total[other][below]) pending.push(below);
    }
  }
  return leaves;
}

// An inverted box holds, for each stack through it, its leaf and the next node towards the root.
function callersOf(box) {
  const { label, frame, isMixed, parent } = state.tree;
  const leaves = box.leaves ?? leavesBelow(box.node);
  const boxes = new Map();
  (box.next ?? leaves).forEach((node, i) => {
    if (frame[node] === NO_FRAME) return;
    let caller = boxes.get(label[node]);
    if (!caller) {
      const sums = state.self.map(() => 0);
      caller = { label: label[node], frame: frame[node], parent: box, sums, leaves: [], next: [] };
      boxes.set(label[node], caller);
    }
    caller.isMixed ||= isMixed[node] || caller.frame !== frame[node];
    for (let at = 0; at < caller.sums.length; at++) caller.sums[at] += state.self[at][leaves[i]];
    caller.leaves.push(leaves[i]);
    caller.next.push(parent[node]);
  });
  box.leaves = box.next = null;
  const column = shownColumn();
  for (const caller of boxes.values()) caller.value = caller.sums[column];
  return [...boxes.values()].filter(({ value }) => value).sort((a, b) => b.value - a.value);
}

// Processes stay at the root when the graph is inverted.
function childrenOf(box) {
  const isInverted = $("invert").checked && (box.parent || !state.tree.hasProcesses);
  return (box.children ??= isInverted ? callersOf(box) : calleesOf(box));
}

// The box below the current root that has the same callers as `old`, or as many of them as remain.
function counterpartOf(old) {
  const path = [];
  for (let box = old; box.parent; box = box.parent) path.push(box.label);
  let box = state.root;
  for (const label of path.reverse()) {
    const child = childrenOf(box).find((candidate) => candidate.label === label);
    if (!child) break;
    box = child;
  }
  return box;
}
