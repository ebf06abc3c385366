// The recorded requests on which fit and sbatch --test-only differ, by their place in the draw.

/** Submitted for real, these are accepted and then wait for ever, so fit is right to refuse them. */
const NEVER_START = { 22.05: [189], 24.11: [189, 574], 26.05: [189, 574] };

/** fit is wrong on these, or its fix is. Its sums do not follow all of Slurm's search for cores. */
const MISJUDGED = {
  22.05: [361, 633, 646, 810, 852],
  24.11: [528, 558, 633, 810, 852],
  26.05: [558, 633],
};

export const knownToDiffer = (release) =>
  [...NEVER_START[release], ...MISJUDGED[release]].sort((a, b) => a - b);
