/** The patterns of glob(7), which Slurm takes for Prolog, Epilog and plugstack.conf's includes. */
const WILDCARD = /\*|\?|\[[!^]?.[^\]]*]/;

export function isGlob(path: string): boolean {
  return WILDCARD.test(path);
}

/** Whether one name in a folder matches one part of a pattern. No wildcard matches a leading dot. */
export function matchesGlob(part: string, name: string): boolean {
  if (name.startsWith('.') && !part.startsWith('.')) return false;
  const source = part.replace(new RegExp(`${WILDCARD.source}|\\W`, 'g'), (token) => {
    if (token === '*' || token === '?') return token === '*' ? '.*' : '.';
    if (token.length === 1) return `\\${token}`;
    const [, negated, members = ''] = /^\[([!^]?)(.+)]$/.exec(token) ?? [];
    return `[${negated ? '^' : ''}${members.replace(/[\\\]^]/g, '\\$&')}]`;
  });
  try {
    return new RegExp(`^${source}$`, 's').test(name);
  } catch {
    // A range that runs backwards matches nothing.
    return false;
  }
}
