/** The expressions of `--constraint`, judged for nodes that all have the same features. */

/** Brackets tie a choice to all of a job's nodes, which changes nothing where they are alike. */
const TOKEN = /[^&,|()[\]*]+(?:\*\d+)?|./gs;
const MAX_DEPTH = 8;

export interface Constraint {
  readonly isMet: boolean;
  readonly features: readonly string[];
  /** The most nodes that a `*count` asks for. */
  readonly nodes: number;
}

/** `&` and `|` bind equally, from left to right. */
export function judgeConstraint(text: string, available: ReadonlySet<string>): Constraint {
  const tokens = [...(text.match(TOKEN) ?? [])].reverse();
  const features: string[] = [];
  let nodes = 0;
  const expected = new Error('an expression such as a&(b|c)');

  function term(depth: number): boolean {
    const token = tokens.pop() ?? '';
    if (/^[([]$/.test(token) && depth < MAX_DEPTH) {
      const isMet = expression(depth + 1);
      if (tokens.pop() !== (token === '(' ? ')' : ']')) throw expected;
      if (tokens.at(-1) === '*') nodes = Math.max(nodes, Number(tokens.splice(-2)[0]) || 0);
      return isMet;
    }
    const [feature = '', count = 0] = token.split('*');
    if (/^[&,|()[\]]?$|\s/.test(feature)) throw expected;
    features.push(feature);
    nodes = Math.max(nodes, Number(count));
    return available.has(feature);
  }

  function expression(depth: number): boolean {
    let isMet = term(depth);
    while (/^[&,|]$/.test(tokens.at(-1) ?? '')) {
      const isEither = tokens.pop() === '|';
      const next = term(depth);
      isMet = isEither ? isMet || next : isMet && next;
    }
    return isMet;
  }

  const isMet = expression(0);
  if (tokens.length > 0) throw expected;
  return { isMet, features, nodes };
}
