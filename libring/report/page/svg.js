// Saves what is on view as a picture, without the boxes that are too narrow to tell apart.

function toSvg() {
  const make = (parent, tag, attributes, text = "") => {
    const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.textContent = text;
    return parent?.appendChild(element) ?? element;
  };
  const levels = state.cells
    .map((row) => row.filter(({ width }) => width >= 3))
    .filter((row) => row[0]);
  const [width, height] = [$("extent").clientWidth, levels.length * ROW];
  const svg = make(null, "svg", { viewBox: `0 0 ${width} ${height}`, style: `font: ${FONT}` });
  levels.forEach((row, depth) => {
    for (const cell of row) {
      const [x, y] = [Math.round(cell.x), topOf(depth, height)];
      const size = { width: Math.round(cell.x + cell.width) - x - 1, height: ROW - 1 };
      make(svg, "rect", { x, y, ...size, fill: fillOf(cell) });
      if (textOf(cell)) make(svg, "text", { x: x + 3, y: y + ROW - 5 }, textOf(cell));
    }
  });
  return new XMLSerializer().serializeToString(svg);
}

function saveSvg() {
  const href = URL.createObjectURL(new Blob([toSvg()], { type: "image/svg+xml" }));
  Object.assign(document.createElement("a"), { href, download: "flamegraph.svg" }).click();
}
