import { basename, isAbsolute } from 'node:path';
import type { Finding } from '../../base/finding.ts';
import { placeOf } from '../../node/slurm/conf-edit.ts';
import {
  SCRIPT_KINDS,
  scriptsOfKind,
  TASK_PROLOG,
  type ScriptKind,
} from '../../node/slurm/site-scripts.ts';
import type { ConfFile } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { quote } from '../../base/text.ts';
import { taskPluginFinding } from './check-task-plugin.ts';
import {
  buildPluginCommand,
  containerPlugin,
  isHook,
  isPluginTooLate,
} from '../../node/slurm/wiring.ts';
import { ourPlugin, type Wiring } from '../../node/slurm/wiring.ts';

const ASK_SETUP = 'affinityctl setup   # and do what it prints';

/** Whether Slurm calls us, and whether the site's own scripts and containers still work. */
export function checkWiring(slurm: ConfFile, version: SlurmVersion, wiring: Wiring): Finding[] {
  return [
    ...SCRIPT_KINDS.flatMap((kind) => checkScripts(kind, version, wiring)),
    ...checkBinder(slurm, version, wiring),
  ];
}

/** Whether Slurm calls us when a task starts. Undefined where a file that would tell cannot be read. */
export function isWired(version: SlurmVersion, wiring: Wiring): boolean | undefined {
  const [script] = scriptsOfKind(wiring.scripts, TASK_PROLOG, version).running;
  if (ourPlugin(wiring) ?? script?.callsHook) return true;
  const isUnknown = wiring.stackError !== undefined || (script && script.callsHook === undefined);
  return isUnknown ? undefined : false;
}

function checkScripts(kind: ScriptKind, version: SlurmVersion, wiring: Wiring): Finding[] {
  const { key } = kind;
  const { running, overridden } = scriptsOfKind(wiring.scripts, kind, version);
  const container = kind.isInTask ? containerPlugin(wiring) : undefined;
  const stillRuns = (path: string) => running.some((s) => s.path === path || s.wraps === path);
  const dropped = overridden.filter(({ path, callsHook }) => !callsHook && !stillRuns(path));
  // Where the hook's own line is what silences it, `setup` knows the cure.
  const ousted = running.some(isHook) ? dropped.at(-1) : undefined;
  return [
    ...dropped.map((script) =>
      taskPluginFinding(
        script === ousted ? 'error' : 'warning',
        key,
        placeOf(script.line),
        `${quote(script.written)} never runs: Slurm ${version} takes only the last ${key} line.`,
        script === ousted ? ASK_SETUP : '# remove this line, and call its script from the last one',
      ),
    ),
    ...running.flatMap(({ written, wraps, callsHook, line }) => {
      const raise = (message: string) =>
        taskPluginFinding('error', key, placeOf(line), message, ASK_SETUP);
      if (container && callsHook) {
        return raise(
          `${basename(container.plugin)} enters a task's container before the ${key} runs. ` +
            'The hook is not in the image, so every container task fails.',
        );
      }
      if (wraps === undefined || isAbsolute(wraps)) return [];
      return raise(
        `${quote(written)} calls ${quote(wraps)} without its folder, and so fails` +
          (kind.isInTask ? ' every task.' : kind.takesGlobs ? ', which drains the node.' : '.'),
      );
    }),
  ];
}

/** A task is bound by the TaskProlog or by the plugin. */
function checkBinder(slurm: ConfFile, version: SlurmVersion, wiring: Wiring): Finding[] {
  if (wiring.stackError !== undefined) {
    const message = `It is unknown which SPANK plugins are wired in: ${wiring.stackError}.`;
    const fix = '# mend that file, and make it readable for all';
    return [
      taskPluginFinding('warning', 'PlugStackConfig', { file: wiring.stackFile }, message, fix),
    ];
  }
  const [plugin, container] = [ourPlugin(wiring), containerPlugin(wiring)];
  if (container && (!plugin || isPluginTooLate(wiring))) {
    const name = basename(container.plugin);
    const message = `The SPANK plugin is not wired in before ${name}, so tasks in containers cannot be bound.`;
    return [
      taskPluginFinding('warning', 'PlugStackConfig', placeOf(container), message, ASK_SETUP),
    ];
  }
  if (plugin) return [];

  const { key } = TASK_PROLOG;
  const [script] = scriptsOfKind(wiring.scripts, TASK_PROLOG, version).running;
  if (!script) {
    const message =
      'Neither the hook nor the SPANK plugin is wired in, so requests for a binding are ignored.';
    return [taskPluginFinding('warning', key, { file: slurm.path }, message, ASK_SETUP)];
  }
  if (script.callsHook) return wiring.hasSiteDefault ? [blindSiteDefault(wiring)] : [];
  const isKnown = script.callsHook === false;
  const message = isKnown
    ? `${quote(script.written)} does not call the hook, so requests for a binding are ignored.`
    : `${quote(script.written)} cannot be read from here, so it is unknown whether it calls the hook.`;
  return [
    taskPluginFinding(isKnown ? 'warning' : 'info', key, placeOf(script.line), message, ASK_SETUP),
  ];
}

function blindSiteDefault({ own, isPluginBuilt, stackFile }: Wiring): Finding {
  const message =
    'Without the SPANK plugin, the hook cannot tell --cpu-bind=sockets, cores or none from no ' +
    "request, so the site's default binding may replace what a user asked for.";
  const line = `optional ${own.plugin}   # add to ${stackFile}`;
  const fix = [...(isPluginBuilt ? [] : [buildPluginCommand(own)]), line].join('\n');
  return taskPluginFinding('info', 'PlugStackConfig', { file: stackFile }, message, fix);
}
