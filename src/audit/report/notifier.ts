import type { Runs } from '../../jobs/runs/runs.ts';
import type { Config } from '../../settings/config.ts';
import { withoutGaps } from '../../base/collections.ts';
import { reportMode } from './mode.ts';
import { costOf, toldToOwner } from './user-report.ts';
import type { Finding } from '../../base/finding.ts';
import type { Clock } from '../../base/clock.ts';
import { messageOf } from '../../base/problem.ts';
import type { ThrottledLog } from '../../base/throttled-log.ts';

/** Each is a call to slurmctld, which all nodes share. */
const EVERY_MS = 60_000;

interface Parts {
  readonly clock: Clock;
  readonly runs: Runs;
  readonly config: () => Config;
  readonly throttled: ThrottledLog;
  readonly notifyJob: (job: string, text: string) => Promise<void>;
}

/** Warns long batch jobs while they run. Only the node with the script does, once for each code. */
export class Notifier {
  #nextAt = -Infinity;

  constructor(private readonly parts: Parts) {}

  /** After each audit. It does not wait for slurmctld. */
  notifyOne(): void {
    const { clock, runs, config, throttled, notifyJob } = this.parts;
    const { report } = config();
    const { notify, notify_after: seconds } = report;
    // A site without rules may want these warnings, and no report at a job's end.
    const settings = report.rules.length > 0 ? report : { ...report, default: 'findings' as const };
    if (!notify || clock.now() < this.#nextAt) return;
    for (const live of runs.live) {
      const {
        job: { id, steps, stderrIsData },
        run,
        told,
      } = live;
      const age = (clock.wallTime() - Date.parse(run.startedAt ?? '')) / 1000;
      const script = steps.find(({ name }) => name === 'batch')?.tasks[0];
      const finding = live.holding.find(
        ({ code, severity }) => severity !== 'info' && !told.notified.includes(code),
      );
      if (!script || !finding || !(age >= seconds)) continue;
      const {
        user: SLURM_JOB_USER,
        account: SLURM_JOB_ACCOUNT,
        partition: SLURM_JOB_PARTITION,
      } = run;
      const names = withoutGaps({ SLURM_JOB_USER, SLURM_JOB_ACCOUNT, SLURM_JOB_PARTITION });
      if (reportMode(settings, { ...script.reportVariables, ...names }, stderrIsData) === 'never') {
        continue;
      }
      this.#nextAt = clock.now() + EVERY_MS;
      live.told = { ...told, notified: [...told.notified, finding.code] };
      runs.save(live, { isNews: true });
      const text = `affinityd: ${finding.code}${costOf(finding)}: ${toldToOwner(finding)} ${adviceIn(finding)}`;
      notifyJob(id, text).catch((error: unknown) => {
        throttled.write('warn', { job: id }, { cause: messageOf(error) }, 'cannot notify the job');
      });
      return;
    }
  }
}

function adviceIn({ fix, nextTime = fix }: Finding): string {
  const advice = nextTime === fix ? `Fix: ${fix}` : `Fix: ${fix}\nNext time: ${nextTime}`;
  return advice.replaceAll('\n', '\naffinityd:   ');
}
