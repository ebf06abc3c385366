const REFUSED = { exitCode: 1 } as const;
const UNUSABLE = { exitCode: 2 } as const;

/** Every error a caller can meet. The codes are public: add, never rename. */
export const PROBLEMS = {
  'bad-request': { status: 400, ...UNUSABLE },
  'bad-spec': { status: 400, ...REFUSED },
  'bad-rank': { status: 400, ...REFUSED },
  unauthorized: { status: 401, ...REFUSED },
  forbidden: { status: 403, ...REFUSED },
  'not-found': { status: 404, ...REFUSED },
  'caller-gone': { status: 408, ...REFUSED },
  'too-large': { status: 413, ...UNUSABLE },
  'outside-allocation': { status: 422, ...REFUSED },
  'irregular-numbering': { status: 422, ...REFUSED },
  'numbering-unknown': { status: 422, ...REFUSED },
  'allocation-unknown': { status: 422, ...REFUSED },
  'environment-conflict': { status: 422, ...REFUSED },
  'cannot-hold': { status: 422, ...REFUSED },
  'no-such-id': { status: 422, ...REFUSED },
  'too-many-requests': { status: 429, ...REFUSED },
  'unreadable-input': { status: 500, ...UNUSABLE },
  'kernel-refused': { status: 500, ...REFUSED },
  internal: { status: 500, ...UNUSABLE },
  'daemon-unreachable': { status: 503, ...UNUSABLE },
  'prometheus-unreachable': { status: 503, ...UNUSABLE },
} as const;

export type ProblemCode = keyof typeof PROBLEMS;

/** A failure whose message is written for the person who will read it. */
export class Problem extends Error {
  constructor(
    readonly code: ProblemCode,
    message: string,
  ) {
    super(message);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Runs `work`, and blames any failure on `source`: a file, a line or an option. */
export function blaming<T>(
  source: string,
  work: () => T,
  code: ProblemCode = 'unreadable-input',
): T {
  try {
    return work();
  } catch (error) {
    throw new Problem(code, `${source}: ${messageOf(error)}`);
  }
}

/** The result of `work`, or undefined where it raises a Problem. Bugs still throw. */
export function unlessProblem<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof Problem) return undefined;
    throw error;
  }
}

/** Only these fail a task. */
export function isUsersMistake(error: unknown): boolean {
  if (!(error instanceof Problem)) return false;
  return PROBLEMS[error.code].status === 422 || ['bad-spec', 'forbidden'].includes(error.code);
}
