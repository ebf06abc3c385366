import { cyclic, groupBy } from '../../base/collections.ts';
import type { Finding } from '../../base/finding.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import { compressHosts } from '../../node/slurm/hostlist.ts';
import { clip, count, quote } from '../../base/text.ts';
import { groupByMemory, haveSameMemory, type HardwareProfile } from './hardware-profile.ts';

const LIST_LIMIT = 60;

export interface Sibling {
  readonly name: string;
  readonly profile: HardwareProfile;
}

/** A finding, and the nodes that have it. */
export interface SharedFinding {
  readonly finding: Finding;
  readonly nodes: readonly string[];
}

/** Finds the nodes of one line whose hardware is not the kind that is commonest on it. */
export function checkSiblings(where: string, siblings: readonly Sibling[]): SharedFinding[] {
  const [usual = [], ...odd] = kindsOf(siblings).sort(usualFirst);
  const others = `${count(usual.length, 'node')} on the same line (${clip(compressHosts(namesOf(usual)), LIST_LIMIT)})`;
  return odd.map((kind) => {
    const differences = differencesOf(profileOfKind(kind), profileOfKind(usual)).join('; ');
    const finding: Finding = {
      code: 'node-differs',
      severity: 'warning',
      ...placeOf({ where }),
      message: `The hardware differs from that of ${others}. ${differences}.`,
      fix: `# mend ${compressHosts(namesOf(kind))}, or move it to a NodeName line of its own`,
      details: { differences, usualNodes: usual.length },
    };
    return { finding, nodes: namesOf(kind) };
  });
}

const namesOf = (kind: readonly Sibling[]) => kind.map(({ name }) => name);
const profileOfKind = (kind: readonly Sibling[]) => cyclic(kind, 0).profile;

function kindsOf(siblings: readonly Sibling[]): Sibling[][] {
  const alike = groupBy(siblings, ({ profile }) => JSON.stringify({ ...profile, memoryMiB: 0 }));
  return [...alike.values()].flatMap((some) =>
    groupByMemory(some, ({ profile }) => profile.memoryMiB),
  );
}

/** Faults take things away, so between kinds that are equally common, the one with more is sound. */
function usualFirst(a: readonly Sibling[], b: readonly Sibling[]): number {
  const [ours, theirs] = [profileOfKind(a), profileOfKind(b)];
  const leads = Object.entries(ours.counts).map(([noun, amount]) => {
    const lead = (theirs.counts[noun] ?? 0) - amount;
    return noun === 'GPUs without a driver' ? -lead : lead;
  });
  return [b.length - a.length, ...leads, theirs.memoryMiB - ours.memoryMiB].find(Boolean) ?? 0;
}

function differencesOf(odd: HardwareProfile, usual: HardwareProfile): string[] {
  const counts = Object.entries(odd.counts)
    .filter(([noun, amount]) => amount !== usual.counts[noun])
    .map(([noun, amount]) => `${noun}: ${amount}, not ${usual.counts[noun] ?? 0}`);
  const hasOtherModels = odd.gpuModels && usual.gpuModels && odd.gpuModels !== usual.gpuModels;
  const plain = [
    counts,
    haveSameMemory(odd.memoryMiB, usual.memoryMiB)
      ? []
      : `memory: ${odd.memoryMiB} MiB, not ${usual.memoryMiB}`,
    hasOtherModels ? `GPU model: ${quote(odd.gpuModels)}, not ${quote(usual.gpuModels)}` : [],
  ].flat();
  // Other counts bring another numbering and other places with them, which is not worth saying.
  if (counts.length > 0) return plain;
  if (odd.fingerprint !== usual.fingerprint) {
    return [...plain, 'CPUs: as many, but numbered or grouped in another way'];
  }
  if (odd.gpuPlaces !== usual.gpuPlaces) return [...plain, 'GPUs: as many, but near other CPUs'];
  return plain.length > 0 ? plain : ["GPUs: as many, but only one kind's driver names the model"];
}
