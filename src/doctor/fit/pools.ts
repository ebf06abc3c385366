/** The nodes of a partition that a request may be given, by their kind. */
import { groupBy, rememberingEach } from '../../base/collections.ts';
import { quote } from '../../base/text.ts';
import type { ConfLine } from '../../node/slurm/conf-syntax.ts';
import { judgeConstraint } from '../../node/slurm/constraint.ts';
import { featuresOf } from '../../node/slurm/partitions.ts';
import type { Capacity } from './capacity.ts';
import type { Options } from './options.ts';
import type { Policy } from './policy.ts';
import { refused, type Refusal } from './refusal.ts';
import type { JobRequest } from './request.ts';
import type { Site } from './site.ts';

export interface Pool {
  readonly node: Capacity;
  readonly names: readonly string[];
  /** Infinite where more may join. */
  readonly size: number;
  /** Whether the job must have one of them. */
  readonly isRequired: boolean;
}

interface Choice {
  /** Where the request rules out all, they are the partition's, so that its sums can be shown. */
  readonly pools: readonly Pool[];
  readonly refusal: Refusal | undefined;
}

/** The search for a fix asks a thousand times, and a partition can have 100,000 nodes. */
const choicesAt = rememberingEach<Site, Map<string, Choice>>(() => new Map());

export function poolsFor(site: Site, policy: Policy, request: JobRequest, options: Options) {
  const isListedOnly = request.nodelist.length >= (request.maxNodes ?? Infinity);
  const texts = ['constraint', 'nodelist', 'exclude'].map((name) => options.text(name));
  // Partitions with the same list of nodes have the same pools.
  const key = JSON.stringify([policy.partition?.line.settings.get('nodes'), isListedOnly, texts]);
  const known = choicesAt(site);
  const choice = known.get(key) ?? choose(site, policy, request, options, isListedOnly);
  known.set(key, choice);
  return choice;
}

/** The partition's nodes, whatever a request says. */
export function poolsOf(site: Site, { partition }: Policy): Pool[] {
  return pooled(site, partition?.nodes ?? site.nodes.keys(), []);
}

function choose(
  site: Site,
  policy: Policy,
  { nodelist, excluded }: JobRequest,
  options: Options,
  isListedOnly: boolean,
): Choice {
  const members = policy.partition?.nodes ?? new Set(site.nodes.keys());
  const focus = site.focus !== undefined && members.has(site.focus) ? [site.focus] : [];
  const listed = nodelist.filter((name) => members.has(name));
  const required = [...focus, ...(isListedOnly ? [] : listed)];
  const shunned = new Set(excluded);
  const { features, suits } = constraintIn(options);
  const isSuitable = (name: string) => features.length === 0 || suits(site.nodes.get(name));
  const open = [...(isListedOnly && listed.length > 0 ? listed : members)].filter(
    (name) => !shunned.has(name),
  );
  const pools = pooled(site, open.filter(isSuitable), required);

  const stranger = site.isDynamic ? undefined : nodelist.find((name) => !members.has(name));
  const unheardOf = site.isDynamic ? undefined : unknownFeature(site, features);
  const unsuited = required.find((name) => !isSuitable(name));
  const constraint = quote(options.text('constraint') ?? '');
  const [message] = [
    stranger !== undefined && `The partition has no node ${quote(stranger)}.`,
    focus.some((name) => !open.includes(name)) && 'The request rules out this node.',
    unheardOf !== undefined && `No node has the feature ${quote(unheardOf)}.`,
    unsuited !== undefined && `The features of ${unsuited} do not meet ${constraint}.`,
    members.size === 0 && 'The partition has no nodes.',
    open.length === 0 && 'The request excludes every node of the partition.',
    pools.length === 0 && `No node of the partition has features that meet ${constraint}.`,
  ].filter((one) => one !== false);
  if (message === undefined) return { pools, refusal: undefined };
  const shown = pooled(site, members.size > 0 ? members : site.nodes.keys(), focus);
  return { pools: shown, refusal: refused(message) };
}

function pooled(site: Site, names: Iterable<string>, required: readonly string[]): Pool[] {
  const kindOf = (name: string) => {
    const line = site.nodes.get(name);
    return line && site.capacities.get(line);
  };
  const needed = new Set(required.map(kindOf));
  return [...groupBy(names, kindOf)].flatMap(([node, some]) => {
    const size = site.isDynamic ? Infinity : some.length;
    return node ? { node, names: some, size, isRequired: needed.has(node) } : [];
  });
}

/** Where it counts nodes, as `a*2&b*1` does, a node with any of its features may be of use. */
function constraintIn(options: Options) {
  const judged = (has: ReadonlySet<string>) =>
    options.read('constraint', (text) => judgeConstraint(text, has));
  const { features = [], nodes = 0 } = judged(new Set()) ?? {};
  const verdicts = new Map<ConfLine, boolean>();
  const suits = (line: ConfLine | undefined): boolean => {
    // A node that has no line may have any feature.
    if (!line?.settings.size) return true;
    if (!verdicts.has(line)) {
      const has = featuresOf(line);
      verdicts.set(line, nodes > 0 ? features.some((one) => has.has(one)) : !!judged(has)?.isMet);
    }
    return verdicts.get(line) === true;
  };
  return { features, suits };
}

/** Slurm refuses it even as one of several choices. */
function unknownFeature({ capacities }: Site, features: readonly string[]): string | undefined {
  if (features.length === 0) return undefined;
  const known = new Set([...capacities.keys()].flatMap((line) => [...featuresOf(line)]));
  return features.find((name) => !known.has(name));
}
