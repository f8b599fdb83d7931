// Puts numbers, files and modules into words.

const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SCALES = new Map([
  ["nanoseconds", [1000, ["ns", "µs", "ms", "s"]]],
  ["bytes", [1024, ["B", "KiB", "MiB", "GiB", "TiB"]]],
]);

const counted = (count, noun) => `${NUMBER.format(count)} ${noun}${count === 1 ? "" : "s"}`;

function percent(part, whole) {
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.01 ? "<0.01%" : `${share.toFixed(2)}%`;
}

function amount(value, unit = events[$("event").value]?.unit) {
  const [step, names] = SCALES.get(unit) ?? [1, [""]];
  let power = 0;
  for (; value >= step && power + 1 < names.length; power++) value /= step;
  return `${NUMBER.format(value)} ${names[power]}`.trim();
}

const seconds = (ns) => (ns / 1e9).toFixed(9).replace(/\.?0+$/, "");

// Cuts a text to `room` characters, but not within a surrogate pair.
function shorten(text, room) {
  return text.length <= room ? text : `${[...text.slice(0, room)].slice(0, -1).join("")}…`;
}

// Python's dotted name, where the file lies below a folder that is on its search path by default.
function dottedModule(file) {
  const frozen = /^<frozen ([\w.]+)>$/.exec(file);
  if (frozen || !file.endsWith(".py")) return frozen?.[1];
  const parts = file.slice(0, -3).split("/");
  const root = parts.findLastIndex((part, i) =>
    /^(site|dist)-packages$/.test(part) ||
    (/^python\d[\d.]*t?$/.test(part) && /^lib(64)?$/.test(parts[i - 1]))
  );
  if (parts.at(-1) === "__init__") parts.pop();
  return root < 0 ? undefined : parts.slice(root + 1).join(".");
}

const moduleOf = (file) => dottedModule(file) || file.split("/").at(-1);

// A short name for each file. Files that would share one get as much of their paths as differs.
function nameModules(files) {
  const MOST_FOLDERS = 4;
  const tail = (file, folders) => file.split("/").slice(-1 - folders).join("/");
  const names = new Map();
  let unnamed = [...files];
  for (let folders = 0; folders <= MOST_FOLDERS; folders++) {
    const byName = new Map();
    for (const file of unnamed) {
      const name = folders ? tail(file, folders) : moduleOf(file);
      ensure(byName, name, () => []).push(file);
    }
    for (const [name, [file, other]] of byName) if (other === undefined) names.set(file, name);
    unnamed = unnamed.filter((file) => !names.has(file));
  }
  for (const file of unnamed) names.set(file, file);
  return names;
}

// A runtime's frames have a module such as "[python]", which is no file and says nothing new.
const isManaged = ({ kind }) => !["native", "kernel"].includes(kind);
const placeOf = (frame) =>
  [frame.file, frame.file && isManaged(frame) ? "" : frame.binary].filter(Boolean).join(" in ");
