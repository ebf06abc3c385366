import { once } from 'node:events';
import { onTestFinished } from 'vitest';
import { SlurmLikeCgroups } from './cgroups.js';
import { HOOK, start, startDaemon, taskVariables } from './programs.js';

/** A daemon and real cgroups, with `launch` playing slurmstepd's part. */
export async function slurmLikeNode(config = '', { daemon, hook: program = HOOK } = {}) {
  const cgroups = new SlurmLikeCgroups();
  onTestFinished(() => cgroups.remove());
  const node = {
    cgroups,
    daemon: await startDaemon({ config: config + '\n' + cgroups.config, daemon }),
  };

  /** Starts a task, and resolves when its hook has returned and `command` is about to run. */
  node.launch = async ({ spec = '', tasks = 1, command = 'sleep 600', env, ...place } = {}) => {
    const cgroup = cgroups.task(place);
    const hook = `out=$(SLURM_TASK_PID=$$ ${program}); status=$?; echo "$status $out"`;
    const child = start(
      'sh',
      ['-c', `${cgroup.join}; ${hook}; [ $status = 0 ] && exec ${command}`],
      {
        env: { ...node.daemon.env, ...taskVariables(spec, place.task, tasks), ...env },
      },
    );
    const output = String((await once(child.stdout, 'data'))[0]);
    return { ...cgroup, child, pid: child.pid, status: parseInt(output), output };
  };

  node.crashAndRestart = async (meanwhile = () => undefined) => {
    await node.daemon.stop('SIGKILL');
    await meanwhile();
    node.daemon = await startDaemon({ folder: node.daemon.folder });
  };
  return node;
}
