// Says what the page shows: where and when it was recorded, how it was sampled, and what it lacks.

const CLOCKS = ["cpu", "wall"];

function addText(parent, tag, text) {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
}

// An event has the period with which it began. The weights of `cpu` tell its rate on each side.
function describeRate({ name, unit, period, isUneven }, side) {
  const hertz = (ns) => `${NUMBER.format(+(1e9 / ns).toPrecision(4))} Hz`;
  if (name === "cpu" && unit === "nanoseconds" && isUneven) {
    const [weight, { samples }] = [state.total[side * COLUMNS][0], state.sides[side]];
    return weight ? ` at a mean of ${hertz(weight / samples)}` : "";
  }
  if (!period || (isComparison && name !== "cpu")) return "";
  if (CLOCKS.includes(name) && unit === "nanoseconds") return ` at ${hertz(period)}`;
  return period === 1 ? ", every occurrence" : `, one sample in ${amount(period, unit)}`;
}

function describeSide({ name, host, wall, duration, taken, lost }, side) {
  const event = events[$("event").value];
  const { samples, truncated } = state.sides[side];
  const unit = event?.unit === "count" ? "occurrences" : event?.unit;
  return [
    isComparison && name,
    host || "unknown host",
    wall && `${new Date(wall).toISOString().slice(0, 19).replace("T", " ")} UTC`,
    amount(duration, "nanoseconds"),
    event && event.name + describeRate(event, side),
    event && `weights in ${unit}${profile.isInUse ? " still in use" : ""}`,
    ...(isComparison
      ? [
          `${counted(samples, "sample")}, ${amount(state.total[side * COLUMNS][0])}`,
          `${percent(truncated, samples)} truncated`,
          `${percent(lost, taken)} lost`,
        ]
      : []),
  ].filter(Boolean);
}

function showTitle() {
  const [after, before] = profile.sides;
  document.title = $("title").textContent = before
    ? `${before.name || "before"} → ${after.name || "after"}`
    : profile.title;
}

function showShare(id, part, whole) {
  $(id).textContent = `${percent(part, whole)} ${id}`;
  $(id).className = part ? "short" : "";
}

function showHeading() {
  const sum = (sides, key) => sides.reduce((total, side) => total + side[key], 0);
  const samples = sum(state.sides, "samples");
  $("samples").textContent =
    counted(samples, "sample") + (isComparison ? "" : `, ${amount(state.root.value)}`);
  showShare("truncated", sum(state.sides, "truncated"), samples);
  showShare("lost", sum(profile.sides, "lost"), sum(profile.sides, "taken"));
  $("about").replaceChildren();
  for (const side of isComparison ? [1, 0] : [0]) {
    const line = addText($("about"), "div", "");
    if (isComparison) addText(line, "b", side ? "Before" : "After");
    for (const fact of describeSide(profile.sides[side], side)) addText(line, "span", fact);
  }
}

function describeTimes() {
  if (profile.isInUse) return "Memory in use has no times, so there is no timeline.";
  const untimed = untimedWeight(timeline.tracks);
  const whole = timeline.tracks.reduce((total, { weight }) => total + weight, 0);
  return untimed
    ? `The times of ${percent(untimed, whole)} of the weight did not fit the report's memory. ` +
        "That part is on no track, and a range leaves it out."
    : "";
}

function showNote(text) {
  $("note").textContent = text;
  $("note").hidden = !text;
}

function showLegend() {
  const kinds = new Set(frames.map(({ kind }) => kind));
  const swatches = isComparison
    ? Object.entries({ vanished: -1, shrank: -0.3, "within noise": 0, grew: 0.3, new: 1 }).map(
        ([name, growth]) => [name, colourOfGrowth(growth)],
      )
    : [...kinds].map((kind) => [kind || "other", colour(kind, 8)]);
  for (const [name, fill] of swatches) addText($("legend"), "span", name).style.background = fill;
  $("instants").style.background = RUNNING;
  $("waits").style.background = WAITING;
  $("key").hidden = !times.isWait.includes(1);
}

function showWarnings() {
  for (const warning of profile.warnings) addText($("warnings"), "li", `Warning: ${warning}`);
  $("warnings").hidden = !profile.warnings.length;
}
