// Says how a box differs between the two sides of a comparison, and whether that is only noise.

const STANDARD_ERRORS = 3;

const comparesShares = () => $("measure").value === "share";

function sideOf(box, side) {
  const [weight, count, variance] = box.sums.slice(side * COLUMNS);
  return { weight, count, variance };
}

// How much of a sample is there by chance. A wait or an allocation that is longer than the period is
// always sampled, so it counts as that many samples of one period each.
function uncertainPart({ name, period }, weight) {
  return (name === "cpu" || !period ? weight : Math.min(weight, period)) || 0;
}

// Samples arrive as a Poisson process, so a row of n samples that weigh w has the variance w² / n.
// A side with few samples in a box would seem certain by that alone. So the variance is at least
// what it would be if both sides had the same share, or the same weight.
function varianceOfChange(parts, wholes, ofShares) {
  const sum = (term) => term(parts[0], wholes[0]) + term(parts[1], wholes[1]);
  if (!ofShares) {
    const mean = sum((part) => part.weight) / 2;
    return Math.max(
      sum((part) => part.variance),
      sum((_, whole) => (whole.count ? (mean * whole.weight) / whole.count : 0)),
    );
  }
  if (!wholes[0].weight || !wholes[1].weight) return Infinity;
  const pooled =
    sum((part, whole) => (whole.count * part.weight) / whole.weight) / sum((_, all) => all.count);
  return Math.max(
    sum(({ weight, variance }, whole) => {
      const share = weight / whole.weight;
      const inside = (1 - share) ** 2 * variance;
      return (inside + share ** 2 * (whole.variance - variance)) / whole.weight ** 2;
    }),
    sum((_, whole) => (pooled * (1 - pooled)) / whole.count),
  );
}

function changeOf(box) {
  const ofShares = comparesShares();
  const [parts, wholes] = [box, state.root].map((it) => [sideOf(it, 0), sideOf(it, 1)]);
  const scaleOf = (side) => (ofShares && wholes[side].weight) || 1;
  const [after, before] = parts.map(({ weight }, side) => weight / scaleOf(side));
  const noise = STANDARD_ERRORS * Math.sqrt(Math.max(varianceOfChange(parts, wholes, ofShares), 0));
  // Sums in another order round in another way, which is no change either.
  const isNoise = Math.abs(after - before) <= noise + 1e-9 * after;
  return { before, after, isNoise, parts, wholes };
}

// The growth runs from -1, for what has vanished, to 1, for what is new.
function colourOfGrowth(growth) {
  if (!growth) return "hsl(0,0%,88%)";
  return `hsl(${growth > 0 ? 4 : 214},88%,${Math.round(87 - 23 * Math.abs(growth))}%)`;
}

function colourOfChange(box) {
  const { before, after, isNoise } = changeOf(box);
  return colourOfGrowth(isNoise ? 0 : (after - before) / Math.max(before, after));
}

function describeChange(box) {
  const { before, after, isNoise, parts, wholes } = changeOf(box);
  const side = (i) => `${percent(parts[i].weight, wholes[i].weight)} (${amount(parts[i].weight)})`;
  const size = Math.abs(after - before);
  const change = comparesShares() ? `${(100 * size).toFixed(2)} points` : amount(size);
  const signed = `${after < before ? "−" : "+"}${change}`;
  return `before ${side(1)}, after ${side(0)}, ${signed}${isNoise ? ", within noise" : ""}`;
}

// Stacks that only the other side has have no width, so the page says how much they weigh.
function describeUnseen() {
  const [shown, other] = [shownColumn(), COLUMNS - shownColumn()];
  const [name, otherName] = shownSide() ? ["before", "after"] : ["after", "before"];
  let unseen = 0;
  for (let node = 0; node < state.tree.size; node++) {
    if (!state.total[shown][node]) unseen += state.self[other][node];
  }
  return unseen
    ? `${percent(unseen, state.total[other][0])} of ${otherName} is in stacks that ${name} does ` +
        `not have. Choose the widths of ${otherName} to see them.`
    : "";
}
