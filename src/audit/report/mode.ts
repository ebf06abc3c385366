/** Whether a job gets a report, and how full a one. */
import { isPlainlyLog } from '../../jobs/model/output-file.ts';
import type { Environment } from '../../node/slurm/task-environment.ts';
import { REPORT_MODES, type Config } from '../../settings/config.ts';
import { ruledDefault } from '../../settings/rules.ts';

type Settings = Config['report'];

/** The user's word beats the site's. Unasked, nothing is written to a file that may hold data. */
export function reportMode(
  settings: Settings,
  variables: Environment,
  stderrIsData: boolean | undefined,
): Settings['default'] {
  const { SLURM_AFFINITY_REPORT: asked = '', AFFINITY_STDERR: file } = variables;
  const own = REPORT_MODES.find((mode) => mode === asked.trim().toLowerCase());
  if (own) return own;
  if (stderrIsData ?? (file !== undefined && !isPlainlyLog(file))) return 'never';
  return ruledDefault(settings.rules, variables) ?? settings.default;
}

export function summarisesAnyJob(settings: Settings): boolean {
  return [settings, ...settings.rules].some((one) => one.default === 'always');
}
