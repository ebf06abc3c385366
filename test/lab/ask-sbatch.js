// Has a real controller judge requests with sbatch --test-only, one site after another.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { groupBy, range } from '../../src/base/collections.ts';
import { NO_VERDICT } from '../differential/requests.js';
import { shellQuote } from './guest.js';

export const SET_UP = `
  systemctl stop slurmd slurmctld affinityd.socket affinityd
  mkdir -p /tmp/site`;
/** The controller reads gres.conf itself for a cloud node, so these nodes need no slurmd. */
const CLOUD = `ClusterName=lab
SlurmctldHost=node1(127.0.0.1)
StateSaveLocation=/tmp/site/state
MailProg=/bin/true
MessageTimeout=60
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=600
NodeName=DEFAULT State=CLOUD`;

/** 22.05 learns from slurmd which cores CoreSpecCount takes: the last of each socket in turn. */
function withSpecList(line) {
  const read = (key) => Number(new RegExp(` ${key}=(\\d+)`).exec(line)?.[1]);
  const sockets = read('Sockets') || read('CPUs');
  const perSocket = read('CoresPerSocket') || 1;
  const threads = read('CPUs') === sockets * perSocket ? 1 : read('ThreadsPerCore');
  return line.replace(/CoreSpecCount=(\d+)/, (_, amount) => {
    const cores = range(Number(amount)).map(
      (turn) => (sockets - (turn % sockets)) * perSocket - 1 - Math.floor(turn / sockets),
    );
    return `CpuSpecList=${cores.flatMap((core) => range(threads).map((t) => core * threads + t))}`;
  });
}

async function askSite(guest, release, questions) {
  const [{ slurmConf, gresConf }] = questions;
  const write = (name, text) => writeFileSync(join(guest.share, name), text);
  const lines = release === '22.05' ? slurmConf.map(withSpecList) : slurmConf;
  write('slurm.conf', [CLOUD, ...lines, ''].join('\n'));
  write('gres.conf', [...gresConf, ''].join('\n'));
  const commands = questions.map(({ args, script = '#!/bin/sh\n', env = {} }, index) => {
    const variables = Object.entries(env).map(([name, value]) => `${name}=${shellQuote(value)}`);
    const words = args.split(' ').map(shellQuote);
    return `printf %s ${shellQuote(script)} >job.sh; echo; echo @${index}
      ${variables.join(' ')} sbatch --test-only ${words.join(' ')} job.sh 2>&1 || true
      kill -0 $! 2>&- || { echo ${NO_VERDICT}; start; }`;
  });
  const output = await guest.run(`
    cd /tmp/site; cp /lab/{slurm,gres}.conf .
    export SLURM_CONF=$PWD/slurm.conf
    start() {
      rm -rf state; mkdir state; : >log
      slurmctld -D >log 2>&1 &
      until grep -q 'as primary' log; do kill -0 $! || { cat log; exit 1; }; sleep 0.3; done
    }
    start
    ${commands.join('\n')}
    kill -KILL $!; wait`);
  const answers = output
    .split(/^@\d+$/m)
    .slice(1)
    .map((text) => {
      if (text.includes(NO_VERDICT)) return NO_VERDICT;
      const cpus = /to start at .* using (\d+) processors/.exec(text)?.[1];
      const [why] = /(?<=failure: ).*/.exec(text) ??
        /(?<=(error|fatal): ).*/.exec(text) ??
        /.+/.exec(text) ?? ['no answer'];
      return cpus === undefined
        ? why.replace(/^Requested node configuration is /, '').slice(0, 80)
        : Number(cpus);
    });
  return new Map(questions.map((question, index) => [question, answers[index]]));
}

export async function askSbatch(guest, release, questions) {
  const answers = [];
  for (const some of groupBy(questions, ({ slurmConf }) => slurmConf).values()) {
    answers.push(...(await askSite(guest, release, some)));
  }
  const byQuestion = new Map(answers);
  return questions.map((question) => byQuestion.get(question));
}
