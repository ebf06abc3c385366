import { formatDirectives } from '../../bind/decide/directives.ts';
import { LEFT_ALONE, type Outcome } from '../../bind/decide/outcome.ts';
import { isOff, parseSpec } from '../../planner/spec.ts';
import { range } from '../../base/collections.ts';
import type { BindRequest } from '../../bind/launch/launch-facts.ts';
import { GatedTask } from '../../node/linux/gated-task.ts';
import { OF_PROGRAMS } from '../../node/slurm/variables.ts';
import { Problem, unlessProblem } from '../../base/problem.ts';
import { askDaemon } from '../daemon-client.ts';
import type { OutputOptions } from '../output.ts';

interface Options extends OutputOptions {
  readonly tasks: number;
  readonly bind: string;
  readonly cpus?: string;
  readonly cpusPerTask?: number;
}

/** Those of an enclosing Slurm task's own binding do not bear on ours. */
const PASSED_ON = [...OF_PROGRAMS, 'AFFINITY_EXPORTED', 'SLURM_JOB_GPUS'];

type Bind = (request: BindRequest) => Promise<Outcome>;

/** No program starts until every task is bound. Exits with the highest of their exit codes. */
export async function run(options: Options, command: string[]): Promise<void> {
  const { tasks, bind: spec, cpus, cpusPerTask } = options;
  const bind = await chooseBinder(spec);
  const env = Object.fromEntries(PASSED_ON.map((name) => [name, process.env[name]]));
  const started: GatedTask[] = [];
  const outcomes: Outcome[] = [];
  try {
    for (const localId of range(tasks)) {
      const task = await GatedTask.start(command);
      started.push(task);
      outcomes.push(
        await bind({
          pid: task.pid,
          spec,
          localId,
          tasks,
          cpus,
          cpusPerTask,
          env,
          setsMemoryPolicy: true,
        }),
      );
    }
  } catch (error) {
    for (const task of started) task.signal('SIGKILL');
    throw error;
  }

  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => {
      for (const task of started) task.signal(signal);
    });
  }
  if (options.json) {
    const report = outcomes.map(({ cpus, hold }, localId) => ({
      localId,
      pid: started[localId]?.pid,
      cpus,
      hold,
    }));
    console.log(JSON.stringify({ tasks: report }));
  }
  // A gate that hears nothing stays shut, and a task that is left alone has no directive.
  outcomes.forEach((outcome, localId) =>
    started[localId]?.release(formatDirectives(outcome) || '\n'),
  );
  process.exitCode = Math.max(...(await Promise.all(started.map((task) => task.exited))));
}

async function chooseBinder(spec: string): Promise<Bind> {
  if (isOff(spec)) return () => Promise.resolve(LEFT_ALONE);
  try {
    await askDaemon('GET', '/healthz');
    return (request) => askDaemon('POST', '/v1/bindings', request);
  } catch (error) {
    if (!(error instanceof Problem) || error.code !== 'daemon-unreachable') throw error;
    if (unlessProblem(() => parseSpec(spec))?.flags.has('strict')) {
      throw new Problem('cannot-hold', `the request is strict, and we ${error.message}`);
    }
    const { bindInProcess } = await import('../../serve/service/in-process.ts');
    const bind = await bindInProcess();
    // Only a daemon knows the intent of the task that we run in, but that task was told.
    const { AFFINITY_CPUS: enclosing } = process.env;
    return (request) => bind({ ...request, within: enclosing });
  }
}
