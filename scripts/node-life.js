// The packages carry a Node, and nothing updates it but a new package.

/** From the schedule of the Node.js Release Working Group. */
const END_OF_LIFE = {
  20: '2026-04-30',
  21: '2024-06-01',
  22: '2027-04-30',
  23: '2025-06-01',
  24: '2028-04-30',
  25: '2026-06-01',
  26: '2029-04-30',
  27: '2030-04-30',
};

/** Throws for a Node that must not be bundled. Gives a warning, unless it gets security fixes. */
export function judgeNode(version, today, { allowExpired = false } = {}) {
  const [major, minor] = version.split('.').map(Number);
  if (major < 20 || (major === 20 && minor < 19)) {
    throw new Error(`Node ${version} is too old: affinityd needs 20.19 or later`);
  }
  const end = END_OF_LIFE[major];
  if (end === undefined) return `the end of life of Node ${version} is not known here`;
  if (today.toISOString().slice(0, 10) <= end) return undefined;
  const expired = `Node ${version} reached its end of life on ${end}, and gets no more security fixes`;
  if (allowExpired) return expired;
  throw new Error(
    `${expired}. Give a current LTS release with --node, or insist with --allow-expired-node`,
  );
}
