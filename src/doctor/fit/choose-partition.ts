/** The partition that a request goes to, and its verdict there. */
import { cyclic } from '../../base/collections.ts';
import { Problem } from '../../base/problem.ts';
import { nearest, quote } from '../../base/text.ts';
import { fits, judge, type Verdict } from './judge.ts';
import type { Options } from './options.ts';
import type { Policy } from './policy.ts';
import { refused } from './refusal.ts';
import { fewestNodes } from './request.ts';
import type { Site } from './site.ts';

export interface Submission {
  readonly verdict: Verdict;
  /** Whether a fix for the verdict's partition can leave `--partition` as it is. */
  readonly isRouted: boolean;
  readonly note?: string | undefined;
}

export function submit(options: Options, site: Site): Submission {
  const { policies, focus } = site;
  const holdsFocus = ({ partition }: Policy) => !focus || !partition || partition.nodes.has(focus);
  const usual = policies.findLast(({ isDefault }) => isDefault);
  const fallback = usual && holdsFocus(usual) ? usual : cyclic(policies.filter(holdsFocus), 0);
  const judgeIn = (policy: Policy) => judge(options, site, policy);
  const misrouted = (policy: Policy, message: string): Submission => {
    const verdict = judgeIn(policy);
    return { verdict: { ...verdict, refusals: [refused(message)] }, isRouted: false };
  };
  if (!fallback.partition) return { verdict: judgeIn(fallback), isRouted: true };

  const names = options.text('partition')?.split(',');
  if (!names) {
    if (!usual && !focus) return misrouted(fallback, 'The site has no default partition.');
    const note = `The node is not in the default partition, so the job needs --partition=${fallback.partition.name}`;
    requireNodes(fallback, site);
    return { verdict: judgeIn(fallback), isRouted: true, ...(fallback !== usual && { note }) };
  }
  const byName = new Map(policies.map((policy) => [policy.partition?.name ?? '', policy]));
  const unknown = names.find((name) => !byName.has(name));
  if (unknown !== undefined) {
    const meant = nearest(unknown.toLowerCase(), [...byName.keys()]) ?? unknown.toLowerCase();
    const hint = byName.has(meant) ? `; did you mean ${meant}?` : '.';
    return misrouted(
      byName.get(meant) ?? fallback,
      `There is no partition ${quote(unknown)}${hint}`,
    );
  }
  const asked = names.flatMap((name) => byName.get(name) ?? []);
  const own = asked.filter(holdsFocus);
  const verdicts = (own.length > 0 ? own : asked).map(judgeIn);
  const needsEach = asked.length > 1 && fallback.enforcesEach;
  const overLimit = needsEach ? verdicts.find(isOverLimits) : undefined;
  const verdict = overLimit ?? verdicts.find(fits) ?? cyclic(verdicts, 0);
  requireNodes(verdict.job.policy, site);
  const note = `${focus ?? ''} is not in ${quote(names.join())}, so the verdict is of the nodes that are`;
  return { verdict, isRouted: !needsEach, ...(own.length === 0 && { note }) };
}

function isOverLimits({ asked, job: { policy } }: Verdict): boolean {
  return (asked.minutes ?? 0) > policy.maxMinutes || fewestNodes(asked) > policy.maxNodes;
}

/** Where nodes may join by themselves, an empty partition says nothing of them. */
function requireNodes({ partition }: Policy, { isDynamic }: Site): void {
  if (!isDynamic || !partition || partition.nodes.size > 0) return;
  throw new Problem(
    'bad-request',
    `${partition.line.where}: the partition has only dynamic nodes; describe one with --node-line`,
  );
}
