// The rows that the benchmark prints. A row has a value for this build, and may have a second one
// for the build that it is measured against.

/** The names of the rows that missed their goal. */
export const missed = [];

const figure = (value) =>
  Number.isInteger(value) || value >= 100 ? value.toFixed(0) : value.toPrecision(3);

function values(name, [ours, theirs], unit) {
  const own = `${name.padEnd(44)} ${figure(ours).padStart(6)} ${unit.padEnd(3)}`;
  if (theirs === undefined) return own;
  const ratio = ours === theirs ? 1 : ours / theirs;
  return `${own} ${figure(theirs).padStart(6)} ${unit.padEnd(3)} ${ratio.toFixed(2)}x`;
}

/** Less is better. */
function verdict(name, goal, value, unit = '') {
  if (goal === undefined) return '';
  if (value > goal) missed.push(name.trim());
  return `  goal ${goal}${unit}${value > goal ? ', MISSED' : ''}`;
}

export function heading(revision) {
  console.log(`${''.padEnd(44)} this build ${revision.slice(0, 10).padStart(10)} ratio`);
}

/** A time of ours beside that of other work. */
export function compare(work, times, other, [theirs], goal) {
  const ratio = times[0] / theirs;
  const beside = `${`${ratio.toFixed(2)}x`.padStart(6)} ${other} (${figure(theirs)} ms)`;
  console.log(
    `${values(work, times, 'ms')} ${beside}${verdict(`${work} ${other}`, goal, ratio, 'x')}`,
  );
}

export function ratio(what, value, goal) {
  console.log(
    `${what.padEnd(44)} ${value.toFixed(3).padStart(6)}x${verdict(what, goal, value, 'x')}`,
  );
}

export function state(what, amounts, unit, goal) {
  console.log(`${values(what, amounts, unit)}${verdict(what, goal, amounts[0])}`.trimEnd());
}

export const skip = (what, why) => console.log(`${what.padEnd(44)} skipped: ${why}`);
