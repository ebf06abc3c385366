import { Command, InvalidArgumentError, Option } from 'commander';
import { MAX_TASKS } from '../planner/placement/step.ts';
import { MAX_ID } from '../node/ids/id-set.ts';
import { GROUPINGS, ORDERS } from './prometheus/groupings.ts';
import { ID_KINDS } from '../node/slurm/translate.ts';
import { VERSION } from '../base/version.ts';

type Handler = (options: never, operands: string[]) => Promise<void>;

const MAX_ROWS = 10_000_000;
const ONE_NODE = ['reason', 'wired', 'sysroot', 'xml', 'node', 'nodeLine'];

/** The command line of affinityctl. A command's code is loaded only when it runs. */
export function buildProgram(): Command {
  const program = new Command('affinityctl')
    .description('Shows, plans and checks where tasks run on this node.')
    .version(VERSION)
    .option('--json', 'print JSON')
    .enablePositionalOptions()
    .exitOverride();

  const command = (name: string, summary: string, load: () => Promise<{ run: Handler }>) =>
    program
      .command(name)
      .description(summary)
      .option('--json', 'print JSON')
      .action(async function () {
        program.setOptionValue('json', this.optsWithGlobals().json);
        // Each handler declares the shape of the options that are defined for it below.
        await (await load()).run(this.optsWithGlobals<never>(), this.args);
      });

  describesMachine(
    command(
      'topology',
      'Draw the node, with machine and abstract ids side by side.',
      () => import('./commands/topology.ts'),
    ).addOption(svgOption()),
  );

  describesMachine(
    command(
      'translate',
      'Convert a set of ids to another numbering.',
      () => import('./commands/translate.ts'),
    )
      .addOption(
        new Option('--from <kind>', 'what the value holds').choices(ID_KINDS).makeOptionMandatory(),
      )
      .addOption(new Option('--to <kind>', 'what to print').choices(ID_KINDS).makeOptionMandatory())
      .argument('<value>', 'a list such as 0-3,8, or a hexadecimal mask'),
  );

  describesMachine(
    describesStep(
      command(
        'plan',
        'Show where a spec would put each task. Binds nothing.',
        () => import('./commands/plan.ts'),
      ),
    )
      .addOption(svgOption())
      .option('--gpus <list>', "the step's GPUs: PCI addresses, UUIDs, files or Slurm's indices")
      .option('--cpu-ids <list>', "the step's CPUs in abstract ids, as CPU_IDs in scontrol")
      .addOption(
        new Option('--hint <hint>', "srun's option").choices(['multithread', 'nomultithread']),
      ),
  );

  command(
    'spec',
    'Check how a binding spec is written, and print its usual spelling.',
    () => import('./commands/spec.ts'),
  ).argument('<spec>', 'such as auto,omp');

  describesStep(
    command('run', 'Start bound tasks here, without Slurm.', () => import('./commands/run.ts')),
  )
    .argument('<command...>', 'the program and its arguments')
    .passThroughOptions();

  command(
    'status',
    'Draw the node with its jobs and findings.',
    () => import('./commands/status.ts'),
  )
    .addOption(svgOption())
    .addOption(new Option('--watch', 'draw it again every 2 seconds').conflicts('svg'));

  asksPrometheus(
    command(
      'job',
      "Show a job's tasks, intended beside actual.",
      () => import('./commands/find-job.ts'),
    )
      .argument('<id>', 'as squeue shows it, such as 12, 12_5, 14+1 or 5.2')
      .addOption(
        new Option('--node <name>', "ask this one of the job's nodes, through Slurm").conflicts(
          'prometheus',
        ),
      )
      .addOption(
        new Option('--respread', "spread a pile-up over its step's CPUs").conflicts('prometheus'),
      ),
    '30d',
  );

  asksPrometheus(
    command('report', "Rank what the cluster's jobs wasted.", () => import('./commands/report.ts'))
      .addOption(new Option('--by <key>', 'what to rank').choices(GROUPINGS).default('user'))
      .addOption(new Option('--sort <time>', 'what to rank by').choices(ORDERS).default('lost'))
      .option('--top <count>', 'rows to print (default: all, or 50 jobs)', countUpTo(MAX_ROWS))
      .option('--csv', 'print CSV'),
    '7d',
  );

  command(
    'jobs',
    "List this node's running jobs, and your last that ended. On a login node, list yours.",
    () => import('./commands/find-jobs.ts'),
  ).option('--config <file>', 'default: the installed affinityd.toml');

  describesMachine(
    command(
      'check',
      "Check Slurm's configuration against the hardware.",
      () => import('./commands/check.ts'),
    )
      .option('--cgroup-conf <file>', 'default: the one beside slurm.conf')
      .option('--reason', 'print only a drain reason, if the node lacks hardware')
      .addOption(
        new Option('--wired', 'say only whether Slurm calls affinityd').conflicts('reason'),
      ),
  )
    .optionsGroup('The whole cluster:')
    .addOption(
      new Option('--all', 'check every node of slurm.conf that has a capture').conflicts(ONE_NODE),
    )
    .option('--captures <dir>', 'holds NODE.tar.gz, or a folder NODE, for each node')
    .option('--timeout <seconds>', 'for each capture (default: 20)', countUpTo(3600));

  describesMachine(
    command(
      'conf',
      "Print the node's configuration with its faults mended. Writes no file.",
      () => import('./commands/conf.ts'),
    )
      .option('--diff', "print a patch for Slurm's files")
      .option('--cgroup-conf <file>', 'default: the one beside slurm.conf')
      .option('--reserve <list>', 'machine CPUs whose cores jobs shall not get'),
  );

  describesMachine(
    command(
      'fit',
      'Say whether a job can ever run, and what it will hold.',
      () => import('./commands/fit.ts'),
    )
      .argument('[sbatch...]', "sbatch's options, a batch script, or both")
      .allowUnknownOption(),
  );

  command(
    'capture',
    "Save the node's topology files, for --sysroot or a bug report.",
    () => import('./commands/capture.ts'),
  )
    .argument('[file]', 'the archive to write, or - for stdout (default: node-capture.tar.gz)')
    .option('--sysroot <dir>', 'capture a copy of /sys and /proc instead');

  command(
    'setup',
    "Print what to add to Slurm's configuration. Edits nothing.",
    () => import('./commands/setup.ts'),
  )
    .option('--slurm-conf <file>', 'default: the installed one')
    .option('--slurm-version <version>', 'default: the installed one');

  return program;
}

function svgOption(): Option {
  return new Option('--svg', 'print a picture as SVG').conflicts('json');
}

function asksPrometheus(command: Command, since: string): Command {
  return command
    .optionsGroup('The whole cluster:')
    .option('--prometheus [url]', 'ask Prometheus (default: report.prometheus in the config)')
    .option('--token-file <file>', 'holds a bearer token for Prometheus')
    .option('--tenant <name>', 'the tenant of a store such as Mimir')
    .option('--ca-file <file>', "the certificate of the authority that signed Prometheus's")
    .option('--since <span>', 'how far to look back, such as 90m, 12h or 7d', since)
    .option('--until <time>', 'look back from this time, such as 2026-03-01T12:00Z')
    .option('--config <file>', 'default: the installed affinityd.toml');
}

function describesStep(command: Command): Command {
  return command
    .requiredOption('-n, --tasks <count>', 'the number of tasks', countUpTo(MAX_TASKS))
    .requiredOption('--bind <spec>', 'the binding spec, such as relative,map_cpu:1,0')
    .option('-c, --cpus-per-task <count>', 'CPUs for each task', countUpTo(MAX_ID))
    .option('--cpus <list>', "the step's CPUs in machine ids");
}

function describesMachine(command: Command): Command {
  return command
    .optionsGroup('The machine (default: this one):')
    .addOption(
      new Option(
        '--sysroot <dir>',
        'a copy of /sys and /proc, or an archive from capture',
      ).conflicts('xml'),
    )
    .option('--xml <file>', 'the output of lstopo --of xml')
    .option('--slurm-version <version>', 'default: the installed one, else the newest')
    .option('--slurmd-parameters <list>', 'SlurmdParameters, such as l3cache_as_socket')
    .option('--node-line <settings>', "the node's line, such as 'CPUs=16 ThreadsPerCore=2'")
    .option('--slurm-conf <file>', 'read the node line and parameters from this file')
    .option('--gres-conf <file>', 'default: the one beside slurm.conf')
    .option('--node <name>', "the node's name in slurm.conf");
}

function countUpTo(limit: number): (text: string) => number {
  return (text) => {
    if (/^\d+$/.test(text) && Number(text) >= 1 && Number(text) <= limit) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from 1 to ${limit}.`);
  };
}
