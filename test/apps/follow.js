// Does to a job what a finding's fix says, as its owner would.

/** Each gives the part of the job that changes. $OPTIONS and $WRAP mark places in a script. */
const WAYS = [
  [
    /^export SLURM_AFFINITY_BIND=(\S+)/,
    (job, spec) => (job.spec ? { spec } : exporting(job, `export SLURM_AFFINITY_BIND=${spec}`)),
  ],
  [/^((?:export|unset) [^#]*)/, (job, line) => exporting(job, line)],
  [/^remove omp from SLURM_AFFINITY_BIND$/, ({ spec }) => ({ spec: spec.replace(',omp', '') })],
  [
    /^write repair in place of observe in/,
    ({ spec }) => ({ spec: spec.replace('observe', 'repair') }),
  ],
  [
    /^--cpus-per-task=(\d+) {3}# in place of --cpus-per-task=\d+$/,
    (_, cpus) => ({ cpus: Number(cpus) }),
  ],
  [/^(.*) {3}# (?:.*, )?in place of (.*)$/, (job, now, before) => replacing(job, before, now)],
  [
    /^(.*) {3}# add it to the program's options$/,
    (job, options) => replacing(job, '$OPTIONS', options),
  ],
  [
    /^(affinity-rank) {3}# between mpirun's options and the program$/,
    (job, wrapper) => replacing(job, '$WRAP', wrapper),
  ],
  [
    /^(([\w.]+)\(\d+\)) {3}# in the program$/,
    (job, call, name) => replacing(job, new RegExp(`${name}\\(\\d+\\)`, 'g'), call),
  ],
  [
    /^start the program without (\w+)$/,
    (job, command) => replacing(job, new RegExp(`${command} \\S+ \\S+ `, 'g'), ''),
  ],
];

/** A fix in words is followed by the job's own `inWords`: the text to replace, and its replacement. */
export function follow(job, fix) {
  return fix.split('\n').reduce((changed, line) => {
    const [pattern, change] = WAYS.find(([way]) => way.test(line)) ?? [];
    if (pattern) return { ...changed, ...change(changed, ...pattern.exec(line).slice(1)) };
    if (job.inWords) return { ...changed, ...replacing(changed, ...job.inWords) };
    throw new Error(`nobody could follow this: ${line}`);
  }, job);
}

/** The line goes just before the script's last, which starts the program. */
function exporting({ script }, line) {
  const lines = script.split('\n');
  return { script: lines.toSpliced(-1, 0, line).join('\n') };
}

function replacing({ script }, before, now) {
  const changed = script.replaceAll(before, () => now);
  if (changed === script) throw new Error(`the script has no ${before}`);
  return { script: changed };
}
