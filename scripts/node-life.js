// The packages carry the Node that built them, and nothing updates it but a new package.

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

/** Undefined for a Node that is known to get security fixes on that day. */
export function endOfLifeWarning(version, today) {
  const end = END_OF_LIFE[parseInt(version)];
  const subject = `warning: the packages bundle Node ${version}`;
  if (end === undefined) return `${subject}, whose end of life is not known here.`;
  if (today.toISOString().slice(0, 10) <= end) return undefined;
  return `${subject}, which reached its end of life on ${end} and gets no more security fixes. Build them with a current LTS release.`;
}
