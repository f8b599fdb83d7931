// Adds up the samples that are selected, for each node of the tree.

const state = {
  tree: null,
  track: null, // The thread that was clicked in the timeline.
  range: null, // Its `from` is inside, and its `until` is outside.
  self: [], // By column, then by node.
  total: [],
  sides: [], // The selected samples of each, and how many of those are truncated.
  matches: null, // By label.
  root: null,
  zoom: null,
  cells: [],
};

// A profile has one column, its weights. A comparison has these three for each side.
const [WEIGHT, COUNT, VARIANCE, COLUMNS] = [0, 1, 2, 3];
const shownSide = () => +(isComparison && $("widths").value === "before");
const shownColumn = () => shownSide() * COLUMNS + WEIGHT;

// The menu chooses a thread by its name, or by its name and its process.
const threadKeys = ({ pid, thread }) => ["", `${thread}`, `${thread} ${pid}`];
const trackKey = ({ pid, tid }) => `${pid} ${tid}`;

function contextsInMenus() {
  const [event, thread] = [+$("event").value, $("thread").value];
  return Uint8Array.from(contexts, (it) => it.event === event && threadKeys(it).includes(thread));
}

// This is is_in_time() of filter.c: a wait keeps the part of its weight that is in the range.
function clipRow(row, from, until, clipped) {
  clipped.count = clipped.weight = 0;
  for (let at = rows.firstTime[row]; at < rows.firstTime[row + 1]; at++) {
    const start = times.start[at];
    let weight = times.weight[at];
    if (start >= until) break;
    if (times.isWait[at]) weight = Math.min(weight, until - start) - Math.max(from - start, 0);
    if (times.isWait[at] ? weight <= 0 : start < from) continue;
    clipped.count++;
    clipped.weight += weight;
  }
}

function addUp() {
  const { tree, range, track } = state;
  const isOnTrack = (id) => !track || trackKey(contexts[id]) === track;
  const wanted = contextsInMenus().map((isInMenus, id) => isInMenus && isOnTrack(id));
  const column = (old) => (old?.length === tree.size ? old.fill(0) : new Float64Array(tree.size));
  const columns = (old) =>
    Array.from({ length: isComparison ? 2 * COLUMNS : 1 }, (_, i) => column(old[i]));
  const self = (state.self = columns(state.self));
  const part = { count: 0, weight: 0 };
  state.sides = profile.sides.map(() => ({ samples: 0, truncated: 0 }));
  for (let row = 0; row < rows.length; row++) {
    if (!wanted[rows.context[row]]) continue;
    part.count = rows.count[row];
    part.weight = rows.weight[row];
    if (range) clipRow(row, range.from || -Infinity, range.until, part);
    const { side, event } = contexts[rows.context[row]];
    const node = tree.nodeOfRow[row];
    self[side * COLUMNS + WEIGHT][node] += part.weight;
    if (isComparison) {
      const size = uncertainPart(events[event], part.weight / part.count);
      self[side * COLUMNS + COUNT][node] += size && part.weight / size;
      self[side * COLUMNS + VARIANCE][node] += size && part.weight * size;
    }
    state.sides[side].samples += part.count;
    state.sides[side].truncated += stacks.isCut[rows.stack[row]] * part.count;
  }
  state.total = columns(state.total);
  state.total.forEach((total, i) => {
    total.set(self[i]);
    for (let node = tree.size - 1; node > 0; node--) total[tree.parent[node]] += total[node];
  });
}

// Marks the labels that match, and gives the weight of the stacks that have one.
function findMatches(text) {
  const { labels, label, parent, size } = state.tree;
  let pattern = null;
  try {
    pattern = new RegExp(text, "i");
  } catch {
    // A name such as "operator()(" is searched for as it is.
  }
  const matches = (state.matches = Uint8Array.from(
    labels,
    ({ name }, id) => id > 0 && text !== "" && (name.includes(text) || !!pattern?.test(name)),
  ));
  const self = state.self[shownColumn()];
  const isInside = new Uint8Array(text ? size : 0);
  let matched = 0;
  for (let node = 1; node < isInside.length; node++) {
    isInside[node] = isInside[parent[node]] | matches[label[node]];
    matched += isInside[node] * self[node];
  }
  return matched;
}
