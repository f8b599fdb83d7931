// Paints the tracks that are in the window, and turns the pointer's moves into a range or a thread.
// The axis and the track of all threads stay at the top.

const [AXIS, TRACK, NAMES, BIN] = [18, 18, 210, 2];
const PINNED = AXIS + TRACK + 4;
const TRACKS_AT_FIRST = 8;
const [RUNNING, WAITING] = ["hsl(28,88%,56%)", "hsl(212,48%,70%)"];

const timeline = {
  whole: wholeSpan(),
  span: null, // What is on view: the whole, or a range that has been magnified.
  all: null, // The track of all threads.
  tracks: [],
  bins: new Map(), // By track.
  drag: null,
};

const laneWidth = () => Math.max($("stretch").clientWidth - NAMES, BIN);
const spanLength = () => timeline.span.until - timeline.span.from;
const xOf = (time) => NAMES + ((time - timeline.span.from) / spanLength()) * laneWidth();
const threadName = ({ context }) => profile.strings[context.thread] || "[unknown]";
const describeTrack = (track) =>
  `${threadName(track)} (tid ${track.context.tid}) of ${track.context.process || "[unknown]"} ` +
  `(pid ${track.context.pid})`;

function setSpan(span) {
  timeline.span = span;
  timeline.bins.clear();
}

function resetTracks() {
  timeline.tracks = listTracks();
  timeline.all = { key: null, contexts: timeline.tracks.flatMap((track) => track.contexts) };
  if (!timeline.tracks.some(({ key }) => key === state.track)) state.track = null;
  $("stretch").style.height = `${PINNED + timeline.tracks.length * TRACK}px`;
  const shown = Math.min(timeline.tracks.length, TRACKS_AT_FIRST);
  $("tracks").style.height = `${PINNED + shown * TRACK}px`;
  setSpan(timeline.span ?? timeline.whole);
}

// A thread's time fills its track when it takes all of a bin. Anything else is scaled to its peak.
function paintBins(pen, track, top) {
  const MOST_CACHED = 256;
  const count = Math.floor(laneWidth() / BIN);
  if (timeline.bins.size > MOST_CACHED) timeline.bins = new Map([...timeline.bins].slice(0, 1));
  const { instants, waits, size } = ensure(timeline.bins, track, () =>
    binsOf(track, timeline.span, count),
  );
  const isTime = track.key && events[$("event").value].unit === "nanoseconds";
  const peak = instants.reduce((most, weight, bin) => Math.max(most, weight + waits[bin]), 0);
  const heightOf = (weight) =>
    Math.min(Math.max((weight / (isTime ? size : peak)) * (TRACK - 3), 2), TRACK - 3);
  for (const [fill, weightOf] of [
    [WAITING, (bin) => (waits[bin] > 0.5 ? waits[bin] + instants[bin] : 0)],
    [RUNNING, (bin) => instants[bin]],
  ]) {
    pen.fillStyle = fill;
    for (let bin = 0; bin < count; bin++) {
      if (!weightOf(bin)) continue;
      const [left, right] = [bin, bin + 1].map((edge) => Math.round((edge * laneWidth()) / count));
      pen.fillRect(NAMES + left, top + TRACK - 1, right - left, -heightOf(weightOf(bin)));
    }
  }
}

function paintTrack(pen, track, top, background) {
  const isChosen = track.key && track.key === state.track;
  pen.fillStyle = isChosen ? "#fff1c2" : background;
  pen.fillRect(0, top, NAMES + laneWidth(), TRACK);
  pen.globalAlpha = state.track && !isChosen ? 0.4 : 1;
  paintBins(pen, track, top);
  const name = track.key ? threadName(track) : counted(timeline.tracks.length, "thread");
  const ids = track.key ? `${track.context.pid}/${track.context.tid}` : "";
  pen.fillStyle = "#1c1c1c";
  pen.fillText(shorten(name, Math.max(29 - ids.length, 8)), 3, top + TRACK - 5);
  pen.fillStyle = "#777";
  pen.fillText(ids, NAMES - 8 - pen.measureText(ids).width, top + TRACK - 5);
  pen.globalAlpha = 1;
}

function paintAxis(pen) {
  const rough = Math.max((spanLength() * 90) / laneWidth(), 1);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(timeline.span.from / step);
  for (let tick = 0; tick <= spanLength() / step; tick++) {
    const time = (first + tick) * step;
    const [x, text] = [Math.round(xOf(time)), `${seconds(time)} s`];
    pen.fillStyle = "#bbb";
    pen.fillRect(x, 3, 1, AXIS - 3);
    pen.fillStyle = "#555";
    if (x + 4 + pen.measureText(text).width < NAMES + laneWidth()) pen.fillText(text, x + 4, 13);
  }
}

function paintRange(pen, range, height) {
  const end = NAMES + laneWidth();
  const clamp = (time) => Math.min(Math.max(Math.round(xOf(time)), NAMES), end);
  const [left, right] = [clamp(range.from), clamp(range.until)];
  pen.fillStyle = "rgba(255,255,255,0.65)";
  pen.fillRect(NAMES, AXIS, left - NAMES, height);
  pen.fillRect(right, AXIS, end - right, height);
  pen.fillStyle = "rgba(26,95,208,0.16)";
  pen.fillRect(left, 0, right - left, AXIS);
  pen.fillStyle = "#1a5fd0";
  for (const x of [left, right - 1]) pen.fillRect(x, 0, 1, height);
}

function describeSelection(range) {
  const track = state.track && timeline.tracks.find(({ key }) => key === state.track);
  const parts = [
    range &&
      `${amount(range.until - range.from, "nanoseconds")}: ` +
        `--from ${seconds(range.from)} --until ${seconds(range.until)}`,
    track && describeTrack(track),
  ].filter(Boolean);
  $("chosen").textContent =
    parts.join(", ") || "Drag to select a range. Click a track to select its thread.";
  $("clear").disabled = !parts.length && timeline.span === timeline.whole;
  $("magnify").disabled = !range || range === timeline.span;
}

function paintTimeline() {
  if ($("timeline").hidden) return;
  const { clientHeight: height, scrollTop } = $("tracks");
  const pen = penFor($("lanes"), NAMES + laneWidth(), height);
  const range = timeline.drag?.range ?? state.range;
  pen.font = "11px ui-monospace, monospace";
  // This comes first so that its bins are the ones that the cache keeps.
  paintTrack(pen, timeline.all, AXIS, "#fff");
  paintAxis(pen);
  pen.fillStyle = "#ddd";
  pen.fillRect(0, PINNED - 2, NAMES + laneWidth(), 1);
  pen.save();
  pen.rect(0, PINNED, NAMES + laneWidth(), height);
  pen.clip();
  const first = Math.floor(scrollTop / TRACK);
  timeline.tracks.slice(first, first + Math.ceil(height / TRACK)).forEach((track, i) => {
    const top = PINNED + (first + i) * TRACK - scrollTop;
    paintTrack(pen, track, top, (first + i) % 2 ? "#fff" : "#f6f6f6");
  });
  pen.restore();
  if (range) paintRange(pen, range, height);
  describeSelection(range);
}

function trackAt({ offsetY }) {
  if (offsetY < PINNED) return offsetY < AXIS ? undefined : timeline.all;
  return timeline.tracks[Math.floor((offsetY - PINNED + $("tracks").scrollTop) / TRACK)];
}

// A range ends on round times, no further apart than a pixel, so that its options are short.
function rangeBetween(...places) {
  const { from, until } = timeline.span;
  const grain = 10 ** Math.max(Math.floor(Math.log10(spanLength() / laneWidth())), 0);
  const timeAt = (x) =>
    Math.min(Math.max(from + ((x - NAMES) / laneWidth()) * spanLength(), from), until);
  const start = Math.floor(timeAt(Math.min(...places)) / grain) * grain;
  const end = Math.ceil(timeAt(Math.max(...places)) / grain) * grain;
  return { from: start, until: Math.max(end, start + grain) };
}

function listenToTimeline(onChange) {
  const LEAST_DRAG = 3;
  const lanes = $("lanes");
  lanes.onpointerdown = (event) => {
    if (event.button) return;
    lanes.setPointerCapture(event.pointerId);
    timeline.drag = { x: event.offsetX, track: trackAt(event), range: null };
  };
  lanes.onpointermove = (event) => {
    const [{ drag }, track] = [timeline, trackAt(event)];
    lanes.title = track?.key ? `${describeTrack(track)}: ${amount(track.weight)}` : "";
    if (!drag || Math.max(drag.x, event.offsetX) < NAMES) return;
    if (!drag.range && Math.abs(event.offsetX - drag.x) < LEAST_DRAG) return;
    drag.range = rangeBetween(drag.x, event.offsetX);
    paintTimeline();
  };
  lanes.onpointerup = () => {
    const { drag } = timeline;
    if (!drag) return;
    timeline.drag = null;
    if (drag.range) state.range = drag.range;
    else if (drag.track) state.track = drag.track.key === state.track ? null : drag.track.key;
    onChange();
  };
  lanes.onpointercancel = () => {
    timeline.drag = null;
    paintTimeline();
  };
  $("magnify").onclick = () => {
    setSpan(state.range);
    paintTimeline();
  };
  $("clear").onclick = () => {
    state.range = state.track = null;
    if (timeline.span !== timeline.whole) setSpan(timeline.whole);
    onChange();
  };
  $("tracks").onscroll = paintTimeline;
}
