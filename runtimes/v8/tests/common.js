// What the test programs share.
"use strict";

exports.cpuTime = () => {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
};

exports.addon = () => {
  const module = { exports: {} };
  process.dlopen(module, `${process.env.PROGRAMS}/libaddon.so`);
  return module.exports;
};

// A module whose function `outer(n)` calls `inner(n)`, which counts n down and then calls the import.
// `names` are those two functions' in its name section.
exports.wasm = (names, callback) => {
  const sized = (bytes) => [bytes.length, ...bytes];
  const text = (string) => sized([...Buffer.from(string)]);
  const section = (id, ...bytes) => [id, ...sized(bytes)];
  const countDown = [3, 0x40, 0x20, 0, 0x41, 1, 0x6b, 0x22, 0, 0x0d, 0, 0x0b];
  const bytes = [
    ...[0, 0x61, 0x73, 0x6d, 1, 0, 0, 0],
    ...section(1, 2, 0x60, 0, 0, 0x60, 1, 0x7f, 0),
    ...section(2, 1, ...text("js"), ...text("callback"), 0, 0),
    ...section(3, 2, 1, 1),
    ...section(7, 1, ...text("outer"), 0, 1),
    ...section(10, 2, ...sized([0, 0x20, 0, 0x10, 2, 0x0b]), ...sized([0, ...countDown, 0x10, 0, 0x0b])),
    ...section(0, ...text("name"), ...section(1, 2, 1, ...text(names[0]), 2, ...text(names[1]))),
  ];
  const module = new WebAssembly.Module(Uint8Array.from(bytes));
  return new WebAssembly.Instance(module, { js: { callback } }).exports.outer;
};

// A class in a script of its own. The number is in the names of both, and of its methods.
exports.numberedClass = (number) => {
  const source = `(class Class${number} {
    static inner${number}(i) { return i % 7 ? i : -i; }
    static outer${number}(count) {
      let sum = 0;
      for (let i = 0; i < count; i++) sum += this.inner${number}(i);
      return sum;
    }
  })`;
  return require("vm").runInThisContext(source, { filename: `script${number}.js` });
};
