// Works out the timeline's tracks: one for each thread, and what it did in each pixel's time.

const rowsOfContext = groupBy(
  times.start.length ? rows.length : 0,
  contexts.length,
  (row) => rows.context[row],
);

function forEachRow(context, visit) {
  const { first, items } = rowsOfContext;
  for (let at = first[context]; at < first[context + 1]; at++) visit(items[at]);
}

// The threads that the menus select. A process's threads stay together, and the heaviest lead.
function listTracks() {
  const [tracks, processWeights] = [new Map(), new Map()];
  contextsInMenus().forEach((isWanted, id) => {
    if (!isWanted || rowsOfContext.first[id] === rowsOfContext.first[id + 1]) return;
    const [context, key] = [contexts[id], trackKey(contexts[id])];
    const track = ensure(tracks, key, () => ({ key, contexts: [], weight: 0, most: -1 }));
    let weight = 0;
    forEachRow(id, (row) => (weight += rows.weight[row]));
    // A thread that has changed its name goes by the one under which it weighs most.
    if (weight > track.most) Object.assign(track, { most: weight, context });
    track.contexts.push(id);
    track.weight += weight;
    processWeights.set(context.pid, (processWeights.get(context.pid) ?? 0) + weight);
  });
  const ofProcess = (track) => processWeights.get(track.context.pid);
  return [...tracks.values()].sort(
    (a, b) => ofProcess(b) - ofProcess(a) || a.context.pid - b.context.pid || b.weight - a.weight,
  );
}

// The weight that is neither on a track nor in any range, as its times did not fit the memory cap.
function untimedWeight(tracks) {
  let weight = 0;
  for (const id of tracks.flatMap((track) => track.contexts)) {
    forEachRow(id, (row) => {
      if (rows.firstTime[row + 1] - rows.firstTime[row] === rows.count[row]) return;
      weight += rows.weight[row];
      for (let at = rows.firstTime[row]; at < rows.firstTime[row + 1]; at++) {
        weight -= times.weight[at];
      }
    });
  }
  return weight;
}

// The weight in each of `count` equal parts of a span, for instants and for waits. A wait takes the
// same work however long it is: it notes where its whole bins begin and end.
function binsOf(track, { from, until }, count) {
  const size = (until - from) / count;
  const [instants, waits, steps] = [0, 1, 2].map(() => new Float64Array(count + 1));
  const addRow = (row) => {
    for (let at = rows.firstTime[row]; at < rows.firstTime[row + 1]; at++) {
      const start = (times.start[at] - from) / size;
      if (!times.isWait[at]) {
        if (start >= 0 && start < count) instants[Math.floor(start)] += times.weight[at];
        continue;
      }
      const [left, right] = [Math.max(start, 0), Math.min(start + times.weight[at] / size, count)];
      if (left >= right) continue;
      waits[Math.floor(left)] -= (left % 1) * size;
      waits[Math.floor(right)] += (right % 1) * size;
      steps[Math.floor(left)]++;
      steps[Math.floor(right)]--;
    }
  };
  for (const id of track.contexts) forEachRow(id, addRow);
  for (let bin = 0, open = 0; bin < count; bin++) waits[bin] += (open += steps[bin]) * size;
  return { instants, waits, size };
}

// From the start of the report to its end, or to that of its last sample or wait.
function wholeSpan() {
  const [{ start, duration }] = profile.sides;
  let until = start + Math.max(duration, 1000);
  for (let at = 0; at < times.start.length; at++) {
    until = Math.max(until, times.start[at] + (times.isWait[at] ? times.weight[at] : 1));
  }
  return { from: start, until };
}
