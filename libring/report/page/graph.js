// Lays out the flame graph, and paints the levels of it that are in the window.

const ROW = 18;
const NARROWEST = 0.4;
const FONT = "12px ui-monospace, monospace";
const HUES = new Map(
  Object.entries({ native: 32, kernel: 205, jit: 120, php: 265, python: 75, java: 150 }),
);
const GREY = ["", "synthetic", "state", "process"];

// Fills in `state.cells`: the boxes that can be seen at each depth, from left to right.
function layOut(width) {
  const levels = [];
  for (let box = state.zoom; box; box = box.parent) {
    levels.push([{ box, x: 0, width, isContext: box !== state.zoom }]);
  }
  levels.reverse();
  for (let row = levels[levels.length - 1]; state.zoom.value; levels.push(row)) {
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
  state.cells = levels;
  $("extent").style.height = `${Math.max(levels.length * ROW, $("view").clientHeight)}px`;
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
  if (state.matches[box.label]) return "hsl(305,90%,72%)";
  if (isComparison) return colourOfChange(box);
  const shade = [...nameOf(box).slice(0, 24)].reduce((sum, c) => sum + c.codePointAt(0), 0);
  return colour(isContext ? "" : state.tree.labels[box.label].kind, shade);
}

function textOf({ box, width }) {
  const room = Math.floor((width - 6) / 7.3);
  return room < 3 ? "" : shorten(nameOf(box), room);
}

// Clears a canvas, and gives it a size in the page's pixels.
function penFor(canvas, width, height) {
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

function paint() {
  const { clientHeight: height, scrollTop } = $("view");
  const extent = $("extent").clientHeight;
  const pen = penFor($("graph"), $("extent").clientWidth, height);
  pen.font = FONT;
  state.cells.forEach((row, depth) => {
    const y = topOf(depth, extent) - scrollTop;
    for (const cell of y > -ROW && y < height ? row : []) {
      pen.fillStyle = fillOf(cell);
      pen.fillRect(cell.x, y, cell.width > 2 ? cell.width - 1 : cell.width, ROW - 1);
      if (!textOf(cell)) continue;
      pen.fillStyle = "#111";
      pen.fillText(textOf(cell), cell.x + 3, y + ROW - 5);
    }
  });
}

function describe(box) {
  const place = box.frame === NO_FRAME ? "" : placeOf(frames[box.frame]);
  $("share").textContent = isComparison
    ? describeChange(box)
    : `${percent(box.value, state.root.value)}, ${amount(box.value)}`;
  $("name").textContent = nameOf(box);
  $("place").textContent = place && place + (box.isMixed ? " and elsewhere" : "");
  $("graph").title = ["name", "place", "share"]
    .map((id) => $(id).textContent)
    .filter(Boolean)
    .join("\n");
}

// Keeps the root where it is in the window, unless `toRoot` scrolls to it.
function zoom(box, toRoot = box === state.root) {
  const view = $("view");
  const fromBottom = Math.max(view.scrollHeight - view.scrollTop - $("graph").clientHeight, 0);
  state.zoom = box;
  layOut($("extent").clientWidth);
  $("graph").style.height = `${view.clientHeight}px`;
  const bottom = view.scrollHeight - view.clientHeight;
  if (!$("invert").checked) view.scrollTop = toRoot ? bottom : bottom - fromBottom;
  else if (toRoot) view.scrollTop = 0;
  $("reset").disabled = box === state.root;
  describe(box);
  paint();
}

function boxAt({ offsetX, offsetY }) {
  const y = offsetY + $("view").scrollTop;
  const depth = Math.floor(($("invert").checked ? y : $("extent").clientHeight - y) / ROW);
  return state.cells[depth]?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box;
}
