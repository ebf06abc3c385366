// What fit says of a request, and where that disagrees with sbatch --test-only.
import { fit } from '../../src/doctor/fit/fit.ts';
import { siteOf } from '../../src/doctor/fit/site.ts';
import { readSiteConf } from '../../src/node/live/discovery.ts';
import { Problem } from '../../src/base/problem.ts';
import { parseBatchScript } from '../../src/node/slurm/batch-script.ts';
import { optionsInEnvironment, parseSbatchArguments } from '../../src/node/slurm/sbatch.ts';
import { LETTERS, VARIABLES } from './draw-requests.js';

/** Some requests crash the controller. */
export const NO_VERDICT = 'slurmctld died';

/** fit judges every fixed request again, and Slurm judges one in so many. */
const FIXES_APART = 3;

function fitOf(site, { args, script: text, env = {} }) {
  try {
    const typed = parseSbatchArguments(args.split(' '));
    if (typed.unknown.length > 0 || typed.operand) return { refusal: 'not an option' };
    const script = text && parseBatchScript(text, 'job.sh');
    const given = [...(script?.options ?? []), ...optionsInEnvironment(env), ...typed.options];
    const result = fit(site, given, script);
    const [note] = result.notes.filter((one) => one.startsWith('sbatch refuses'));
    return note ? { refusal: note } : { ...result, refusal: result.findings[0]?.message };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    return { refusal: error.message };
  }
}

/** Puts a fix's options in the place of the old ones, and removes those that it says to. */
function withFix({ args, script, env, ...rest }, fix) {
  const [added, comment = ''] = fix.split('#').map((part) => part.trim());
  const names = [...`${added} ${comment}`.matchAll(/--([\w-]+)/g)].map(([, name]) => name);
  const without = (text) =>
    names.reduce((left, name) => {
      const value =
        name === 'exclusive' || name === 'overcommit' ? '(=\\S+)?' : '(=\\S*| [^-\\s]\\S*| -\\d+)?';
      const letter = { ...LETTERS, partition: 'p' }[name];
      const short = letter ? `|-${letter}${name === 'overcommit' ? '' : ' ?\\S+'}` : '';
      return left.replace(new RegExp(`(?<=\\s)(--${name}${value}${short})(?!\\S)`, 'g'), '');
    }, text);
  const dropped = names.map((name) => VARIABLES[name]);
  return {
    ...rest,
    args: `${without(` ${args}`)} ${added}`.trim().replace(/ +/g, ' '),
    ...(script && { script: without(script) }),
    ...(env && {
      env: Object.fromEntries(Object.entries(env).filter(([name]) => !dropped.includes(name))),
    }),
  };
}

/** For each request of a site: what fit says, and the request with one of its fixes, taken in turn. */
export async function examine({ slurmConf, gresConf, requests }, slurmVersion, asksFixes = true) {
  const files = { 'slurm.conf': slurmConf.join('\n'), 'gres.conf': gresConf.join('\n') };
  const disk = {
    read: async (path) => files[path],
    areFiles: async (paths) => paths.map((path) => path in files),
  };
  const site = siteOf(await readSiteConf({ slurmConf: 'slurm.conf', slurmVersion }, disk));
  return requests.map((request, index) => {
    const said = fitOf(site, request);
    const fix = said.fixes?.[Math.floor(index / FIXES_APART) % said.fixes.length]?.fix;
    const fixed = fix && withFix(request, fix);
    const questions = [request, (asksFixes && index % FIXES_APART === 0 && fixed) || []]
      .flat()
      .map((one) => ({ ...one, slurmConf, gresConf }));
    return { said, fix, left: fixed && fitOf(site, fixed).refusal, questions };
  });
}

/** An answer is the CPUs that the job would get, or why it is refused. */
export function disagreements({ said, fix, left, questions }, answers) {
  const [first, second] = questions.map((question) => answers.to(question));
  if ([first, second].includes(NO_VERDICT)) return [];
  const isAccepted = (answer) => typeof answer === 'number';
  const complaints = [
    isAccepted(first) &&
      said.refusal !== undefined &&
      `sbatch gives it ${first} CPUs, but: ${said.refusal}`,
    !isAccepted(first) && said.refusal === undefined && `it fits, but sbatch says: ${first}`,
    left && `after ${fix}: ${left}`,
    second !== undefined && !isAccepted(second) && `after ${fix}, sbatch says: ${second}`,
  ].filter(Boolean);
  const [{ slurmConf, node, args, script, env }] = questions;
  const lines = slurmConf.filter((line) => !line.includes('[') || line.includes(`=${node[0]}[`));
  return complaints.length === 0 ? [] : [{ complaints, args, script, env, lines }];
}

/** The disagreements by the request's place in the draw, from 1. */
export function differing(cases, answers) {
  return new Map(
    cases.flatMap((one, index) => disagreements(one, answers).map((found) => [index + 1, found])),
  );
}
