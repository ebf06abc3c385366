// A week of a busy cluster, backfilled into a real Prometheus, and how long the commands take on it.
// Usage: [JOBS=N] node bench/site.js [SCRAPE_SECONDS [FOLDER]]. A FOLDER is kept, and its blocks used again.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import * as fs from 'node:fs';
import { loadavg, tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const [HOUR, WEEK] = [3600, 7 * 86_400];
const SCRAPE = Number(process.argv[2] ?? 60);
const CTL = join(import.meta.dirname, '../dist/affinityctl.cjs');
const JOBS = Number(process.env.JOBS ?? 100_000);
const CPUS = 64;
/** 1,000 nodes, as groups that each run one job after another: [groups, nodes in each]. */
const GROUPS = [
  [640, 1],
  [60, 4],
  [8, 15],
];
const CODES = ['pile-up', 'idle-cores', 'oversubscribed'];
/** What compaction reaches under the default retention of 15 days. */
const BLOCK = 18 * HOUR;
/** How long a daemon serves an ended job. */
const LINGER = 600;

/** Each job on each of its nodes. One in five has a finding, and most are short. */
function simulate(end) {
  let seed = 1;
  const random = () => (seed = (seed * 48_271) % 2_147_483_647) / 2_147_483_647;
  const pick = (count) => Math.floor(random() * count);
  const widths = GROUPS.flatMap(([groups, nodes]) => Array(groups).fill(nodes));
  const runs = [];
  let [id, firstNode] = [1_000_000, 0];
  for (const [group, width] of widths.entries()) {
    const length = Math.floor((JOBS + group) / widths.length);
    const weights = Array.from({ length }, () => 1000 ** random());
    const scale = WEEK / weights.reduce((a, b) => a + b);
    let start = end - WEEK;
    for (const weight of weights) {
      const user = pick(500);
      const owner = `user="u${user}",account="a${user % 60}",partition="p${width}"`;
      const job = { id: id++, start, seconds: weight * scale, owner, code: CODES[pick(15)] };
      for (let node = 0; node < width; node++) runs.push({ ...job, node: firstNode + node });
      start += job.seconds;
    }
    firstNode += width;
  }
  return runs;
}

/** The series that a report reads, each with how fast it grows. */
function seriesOf({ id, node, start, owner, code }) {
  const started = new Date(start * 1000).toISOString();
  const labels = `job="affinityd",instance="n${node}:9876",slurm_job="${id}",run="${Math.round(start * 1000).toString(36)}",started="${started}",${owner}`;
  const series = [
    [`affinityd_job_allocated_cpu_seconds_total{${labels},cpus="0-63"}`, CPUS],
    [`affinityd_job_used_cpu_seconds_total{${labels}}`, CPUS * (code ? 0.23 : 0.91)],
    [`affinityd_job_taken_cpu_seconds_total{${labels}}`, CPUS * 0.01],
    [`affinityd_job_lost_cpu_seconds_total{${labels},code="idle-cores"}`, CPUS * 0.06],
  ];
  const findings = [
    [`affinityd_job_lost_cpu_seconds_total{${labels},code="${code}",cause="a"}`, CPUS * 0.7],
    [
      `affinityd_job_finding_seconds_total{${labels},code="${code}",cause="a",severity="warning"}`,
      1,
    ],
  ];
  return code ? [...series, ...findings] : series;
}

function backfill(folder, runs, end) {
  const input = join(folder, 'samples');
  let samples = 0;
  for (let from = Math.floor((end - WEEK) / BLOCK) * BLOCK; from <= end; from += BLOCK) {
    const file = fs.openSync(input, 'w');
    for (const run of runs) {
      const first = Math.ceil(Math.max(from, run.start) / SCRAPE) * SCRAPE;
      const last = Math.min(from + BLOCK - 1, run.start + run.seconds + LINGER, end);
      if (first > last) continue;
      const lines = [];
      for (const [name, rate] of seriesOf(run)) {
        for (let time = first; time <= last; time += SCRAPE) {
          const value = rate * Math.min(time - run.start, run.seconds);
          lines.push(`${name} ${Math.round(value * 1000) / 1000} ${time}\n`);
        }
      }
      samples += lines.length;
      fs.writeSync(file, lines.join(''));
    }
    fs.writeSync(file, '# EOF\n');
    fs.closeSync(file);
    const options = ['--quiet', '--max-block-duration=18h', input, join(folder, 'data')];
    execFileSync('promtool', ['tsdb', 'create-blocks-from', 'openmetrics', ...options]);
    fs.rmSync(input);
    console.log(`${samples} samples`);
  }
}

async function startPrometheus(folder) {
  fs.writeFileSync(join(folder, 'config'), '');
  const child = spawn('prometheus', [
    `--config.file=${folder}/config`,
    `--storage.tsdb.path=${folder}/data`,
    '--web.listen-address=127.0.0.1:0',
  ]);
  let address;
  for await (const line of createInterface({ input: child.stderr })) {
    address ??= /"Listening on" address=(\S+)/.exec(line)?.[1];
    if (line.includes('Server is ready')) break;
  }
  if (address) return { child, url: `http://${address}` };
  child.kill();
  throw new Error('Prometheus did not say where it listens');
}

const TELL_PEAK =
  'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';

function timed(url, ...args) {
  const began = performance.now();
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    ['--import', TELL_PEAK, CTL, ...args, '--json', '--prometheus', url],
    { encoding: 'utf8' },
  );
  if (status !== 0) throw new Error(stderr);
  const seconds = (performance.now() - began) / 1000;
  const peak = Math.round(stderr.trim().split('\n').at(-1) / 1024);
  console.log(
    `${args.join(' ')}: ${seconds.toFixed(1)} s, ${peak} MiB (load ${loadavg()[0].toFixed(1)})`,
  );
  if (seconds > JOBS / 10_000) process.exitCode = 1;
  return JSON.parse(stdout);
}

const kept = process.argv[3];
const folder = kept ?? fs.mkdtempSync(join(tmpdir(), 'affinityd-site-'));
const stamp = join(folder, 'end');
const isFilled = fs.existsSync(stamp);
const end = isFilled
  ? Number(fs.readFileSync(stamp))
  : Math.floor(Date.now() / 1000 / SCRAPE) * SCRAPE;
const runs = simulate(end);
let prometheus;
try {
  console.log(`${JOBS} jobs as ${runs.length} runs on 1000 nodes, scraped every ${SCRAPE} s`);
  if (!isFilled) backfill(folder, runs, end);
  fs.writeFileSync(stamp, String(end));
  prometheus = await startPrometheus(folder);
  const window = ['--since', '7d', '--until', new Date(end * 1000).toISOString()];
  const truth = runs.reduce((all, run) => all + run.seconds * CPUS * (run.code ? 0.76 : 0.06), 0);
  for (const by of ['user', 'code', 'node']) {
    const { rows } = timed(prometheus.url, 'report', ...window, '--by', by);
    const lost = rows.reduce((total, row) => total + row.lostCpuSeconds, 0);
    if (Math.abs(lost / truth - 1) > 1e-6) throw new Error(`${lost} s lost, and not ${truth}`);
  }
  timed(prometheus.url, 'report', ...window, '--by', 'job');
  timed(prometheus.url, 'job', String(runs.at(-1).id));
} finally {
  if (prometheus?.child.kill()) await once(prometheus.child, 'exit');
  if (!kept) fs.rmSync(folder, { recursive: true });
}
