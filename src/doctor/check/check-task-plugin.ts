import { sum } from '../../base/collections.ts';
import type { Finding, Severity } from '../../base/finding.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import { gpuCounts } from '../../node/slurm/node-resources.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import { constrains, isYes, neededTaskPlugins, taskPlugins } from '../../node/slurm/site-facts.ts';
import { lineSetting, setting, type ConfFile } from '../../node/slurm/slurm-conf.ts';
import { ourPlugin, type Wiring } from '../../node/slurm/wiring.ts';

export function taskPluginFinding(
  severity: Severity,
  key: string,
  place: Pick<Finding, 'file' | 'line'>,
  message: string,
  fix: string,
): Finding {
  return {
    code: 'task-plugin',
    severity,
    ...place,
    message,
    fix,
    details: { key, nodeInvalid: false },
  };
}

/** Settings that defeat binding. */
export function checkTaskPlugin({ version, files = {} }: SlurmView, wiring: Wiring): Finding[] {
  const { slurm, cgroup } = files;
  const findings: Finding[] = [];
  const raise = (severity: Severity, file: ConfFile, key: string, message: string, fix: string) => {
    findings.push(taskPluginFinding(severity, key, placeOfKey(file, key), message, fix));
  };

  const taskAffinity = setting(cgroup?.lines ?? [], 'TaskAffinity');
  if (cgroup && isYes(taskAffinity) && !version.atLeast('21.08')) {
    raise(
      'warning',
      cgroup,
      'TaskAffinity',
      'TaskAffinity=yes makes task/cgroup bind tasks over the choice of task/affinity.',
      '# remove TaskAffinity; in slurm.conf:\nTaskPlugin=task/affinity,task/cgroup',
    );
  }
  if (!slurm) return findings;

  const plugins = taskPlugins(slurm.lines);
  const lacks = [
    plugins.has('affinity') ? [] : 'Without task/affinity, --cpu-bind and --mem-bind do nothing.',
    plugins.has('cgroup') ? [] : 'Without task/cgroup, nothing keeps a job on its own CPUs.',
  ].flat();
  const needed = neededTaskPlugins(slurm.lines);
  if (needed !== undefined) raise('warning', slurm, 'TaskPlugin', lacks.join(' '), needed);

  const cgroupConf = cgroup ?? missingCgroupConf(slurm);
  const mayLackLeaves = plugins.has('cgroup') && !version.atLeast('24.11.3');
  const usesV1 =
    wiring.cgroupVersion === 1 ||
    !version.atLeast('22.05') ||
    setting(cgroupConf.lines, 'CgroupPlugin')?.toLowerCase() === 'cgroup/v1';
  const constrainsMore =
    constrains(files, 'ConstrainRAMSpace') || constrains(files, 'ConstrainDevices');
  if (plugins.has('cgroup') && !constrains(files, 'ConstrainCores')) {
    const loss = ourPlugin(wiring) ? '' : ', and relative and auto are refused';
    raise(
      ourPlugin(wiring) ? 'info' : 'warning',
      cgroupConf,
      'ConstrainCores',
      `Slurm writes no cpusets, so a job can leave its CPUs${loss}.`,
      'ConstrainCores=yes',
    );
  } else if (mayLackLeaves && usesV1) {
    raise(
      'info',
      cgroupConf,
      'CgroupPlugin',
      `On cgroup v1, Slurm ${version} gives a task no cgroup of its own, so fence becomes repair.`,
      version.atLeast('22.05')
        ? 'CgroupPlugin=cgroup/v2   # and boot with systemd.unified_cgroup_hierarchy=1'
        : '# upgrade Slurm to 24.11.3 or later',
    );
  } else if (mayLackLeaves && !constrainsMore) {
    raise(
      'info',
      cgroupConf,
      'ConstrainRAMSpace',
      `Slurm ${version} gives a task no cgroup of its own with ConstrainCores alone, so fence becomes repair.`,
      'ConstrainRAMSpace=yes',
    );
  }
  return findings;
}

/** Without task/cgroup nothing is constrained, and that is a finding of its own. */
export function checkDeviceFence({ files = {}, nodeLine }: SlurmView): Finding | undefined {
  const { slurm, cgroup } = files;
  const key = 'ConstrainDevices';
  const gpus = sum([...gpuCounts(nodeLine?.settings.get('gres')).values()]);
  if (!slurm || gpus === 0 || !taskPlugins(slurm.lines).has('cgroup') || constrains(files, key)) {
    return undefined;
  }
  const message =
    "Slurm does not fence the node's GPUs, so any job can use all of them, even one that asked for none.";
  const place = placeOfKey(cgroup ?? missingCgroupConf(slurm), key);
  return taskPluginFinding('warning', key, place, message, `${key}=yes`);
}

function missingCgroupConf(slurm: ConfFile): ConfFile {
  return { path: slurm.path.replace(/[^/]*$/, 'cgroup.conf'), lines: [] };
}

function placeOfKey(file: ConfFile, key: string): Pick<Finding, 'file' | 'line'> {
  const line = lineSetting(file.lines, key);
  return line ? placeOf(line) : { file: file.path };
}
