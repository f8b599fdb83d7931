// Fills in the controls, and says what has to be worked out anew when one of them changes.

function listThreads() {
  const MOST_PIDS = 20;
  const counts = new Float64Array(contexts.length);
  for (let row = 0; row < rows.length; row++) counts[rows.context[row]] += rows.count[row];
  const threads = new Map();
  contexts.forEach((context, id) => {
    if (!counts[id]) return;
    const [, key, withPid] = threadKeys(context);
    const thread = ensure(threads, key, () => ({ count: 0, pids: new Map() }));
    thread.count += counts[id];
    if (!isComparison) thread.pids.set(withPid, context.pid);
  });
  const options = document.createDocumentFragment();
  options.append(new Option("All threads", ""));
  for (const [key, { pids }] of [...threads].sort((a, b) => b[1].count - a[1].count)) {
    options.append(new Option(profile.strings[key], key));
    for (const [withPid, pid] of pids.size > 1 && pids.size <= MOST_PIDS ? pids : []) {
      options.append(new Option(`\u2003${profile.strings[key]} (pid ${pid})`, withPid));
    }
  }
  $("thread").append(options);
}

function search() {
  const text = $("search").value;
  const matched = findMatches(text);
  $("matched").textContent = text && `${percent(matched, state.root.value)} matched`;
}

// The zoom stays if the boxes still mean the same, as they do for another range or thread.
function select(keepsZoom) {
  addUp();
  state.root = boxOfNode(0, null);
  showHeading();
  if (isComparison) showNote(describeUnseen());
  search();
  paintTimeline();
  zoom(keepsZoom ? counterpartOf(state.zoom) : state.root, !keepsZoom);
}

function changeMenus() {
  resetTracks();
  showNote(isComparison ? "" : describeTimes());
  select(false);
}

function changeTree() {
  state.tree = buildTree($("processes").checked, $("modules").checked);
}

function listen() {
  $("event").onchange = $("thread").onchange = changeMenus;
  $("invert").onchange = () => select(false);
  $("measure").onchange = $("widths").onchange = () => select(true);
  $("processes").onchange = $("modules").onchange = () => (changeTree(), select(false));
  $("search").oninput = () => (search(), paint());
  $("reset").onclick = () => zoom(state.root);
  $("save").onclick = saveSvg;
  $("graph").onclick = (event) => boxAt(event) && zoom(boxAt(event));
  $("graph").onmousemove = (event) => {
    $("graph").style.cursor = boxAt(event) ? "pointer" : "";
    describe(boxAt(event) ?? state.zoom);
  };
  $("view").onscroll = paint;
  listenToTimeline(() => select(true));
  let width = laneWidth();
  new ResizeObserver(() => {
    if (width !== laneWidth()) setSpan(timeline.span);
    width = laneWidth();
    paintTimeline();
    zoom(state.zoom);
  }).observe($("view"));
  window.onkeydown = (event) => {
    if (event.key === "Escape") $(state.zoom === state.root ? "clear" : "reset").click();
    if (event.key === "/" && document.activeElement !== $("search")) {
      event.preventDefault();
      $("search").focus();
    }
  };
}

showTitle();
events.forEach(({ name }, i) => $("event").add(new Option(name, i)));
$("event").hidden = events.length < 2;
$("measure").value = profile.isAbsolute ? "absolute" : "share";
$("measure").hidden = $("widths").hidden = !isComparison;
$("modules").parentNode.hidden = !frames.some((frame) => isManaged(frame) && frame.file);
$("timeline").hidden = !times.start.length;
listThreads();
showLegend();
showWarnings();
changeTree();
changeMenus();
listen();
