/** What is wrong with a batch script, apart from the resources that it asks for. */
import { isOff, parseSpec, Typo } from '../../planner/spec.ts';
import type { Finding } from '../../base/finding.ts';
import { messageOf } from '../../base/problem.ts';
import type { BatchScript } from '../../node/slurm/batch-script.ts';
import { nearest, quote, shellWord } from '../../base/text.ts';

const VARIABLE = 'SLURM_AFFINITY_BIND';
const ASSIGNMENT = /\b(\w{17,21})=("[^"]*"|'[^']*'|[^\s"']*)/g;
const OPTION = /\s--affinity=("[^"]*"|'[^']*'|\S*)/g;
const WRAPPER = /\baffinity-rank\s+--bind[=\s]\s*("[^"]*"|'[^']*'|\S*)/g;
/** A script may have thousands of lines with the same mistake. */
const MAX_FINDINGS = 20;

/** sbatch refuses a file that is saved so. It is read here as if it had been mended. */
export function notesOnScript({ file, text, lines, passedOver }: BatchScript): string[] {
  const name = shellWord(file);
  return [
    text.includes('\r\n') &&
      `sbatch refuses DOS line ends; remove them with: sed -i 's/\\r$//' ${name}`,
    !lines[0]?.startsWith('#!') &&
      'sbatch refuses a script whose first line does not start with #!',
    text.startsWith('\uFEFF') && 'sbatch refuses a byte order mark; save the script without one',
    passedOver.length > 0 &&
      `sbatch takes line ${passedOver.slice(0, MAX_FINDINGS).join(', ')} for a comment: #SBATCH must start its line, before the first command`,
  ].filter((note) => note !== false);
}

/** The requests for a binding that would fail the job, or be ignored, once it has queued. */
export function checkSpecs({ file, lines }: BatchScript): Finding[] {
  const findings = lines.flatMap((text, index) => {
    const code = text.startsWith('#SBATCH') ? '' : text.replace(/(^|\s)#.*/, '');
    // Further on in a command, the option may be the program's own.
    const ofSlurm = /^#SBATCH[^#]*|^\s*srun(\s+-\S+)+/.exec(text)?.[0] ?? '';
    const problems = [
      ...[...code.matchAll(ASSIGNMENT)].map(([, name = '', value = '']) =>
        inAssignment(name, value),
      ),
      ...[...ofSlurm.matchAll(OPTION)].map(([, value = '']) => inSpec(value, '--affinity=')),
      ...[...code.matchAll(WRAPPER)].map(([, value = '']) => inSpec(value, '--bind ')),
      ...[...text.matchAll(/^#SBATCH.*,SLURM_AFFINITY_BIND=([^\s,"']*)/g)].map(([, value = '']) =>
        inSpec(value, `${VARIABLE}=`),
      ),
    ];
    return problems.flatMap((problem): Finding[] =>
      problem
        ? [{ code: 'request-ignored', severity: 'error', file, line: index + 1, ...problem }]
        : [],
    );
  });
  return findings.slice(0, MAX_FINDINGS);
}

function inAssignment(name: string, value: string) {
  if (name === VARIABLE) return inSpec(value, `${VARIABLE}=`);
  if (nearest(name.toUpperCase(), [VARIABLE]) === undefined) return undefined;
  return {
    message: `Nothing reads ${name}; did you mean ${VARIABLE}?`,
    fix: `${VARIABLE}=${value}`,
  };
}

function inSpec(word: string, lead: string) {
  const spec = /^["']/.test(word) ? word.slice(1, -1) : word.replace(/[;&|)].*/, '');
  // What the shell would put in is not known before the job runs.
  if (spec === '' || /[$`]/.test(spec) || isOff(spec)) return undefined;
  try {
    parseSpec(spec);
    return undefined;
  } catch (error) {
    return {
      message: `The binding ${quote(spec)} would be refused: ${messageOf(error)}`,
      fix: lead + shellWord(error instanceof Typo ? spec.replace(error.word, error.meant) : 'auto'),
    };
  }
}
