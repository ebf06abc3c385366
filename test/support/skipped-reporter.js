// After a run, names each suite or test that was skipped, and what it needs.
import { readFileSync } from 'node:fs';
import { relative } from 'node:path';

/** For the names in a condition of `runIf` or `skipIf`. Any other condition is shown as written. */
const NEEDS = {
  IS_ROOT: 'root',
  CAN_MAKE_CPUSETS: 'root and a writable cpuset hierarchy',
  hasCgroups: 'root and a writable cpuset hierarchy',
  canMount: 'the right to mount',
  B: 'two CPUs',
  CORPUS: 'the corpus of machines (docs/testing.md)',
  NVML_PREFIX: "NVIDIA's header and stub in NVML_PREFIX",
  TORCH_PREFIX: 'PyTorch in TORCH_PREFIX',
};

/** Vitest keeps no trace of a condition, so it is taken from the last one before the given line. */
function reasonAt(source, line) {
  const before = source.split('\n').slice(0, line).join('\n');
  const conditions = before.matchAll(/\.(runIf|skipIf)\(((?:[^()]|\((?:[^()]|\([^()]*\))*\))*)\)/g);
  const [, kind, condition] = [...conditions].at(-1) ?? [];
  if (!condition) return 'it is marked as skipped';
  const needs = condition.split('&&').map((part) => {
    const known = NEEDS[/\w+/.exec(part)[0]];
    return known ?? (kind === 'runIf' ? part.trim() : `not ${part.trim()}`);
  });
  return `it needs ${needs.join(', and ')}`;
}

function* skippedIn(parent) {
  for (const child of parent.children) {
    if (child.options.mode === 'skip') yield child;
    else if (child.type === 'suite') yield* skippedIn(child);
  }
}

export default class SkippedReporter {
  onInit(vitest) {
    this.vitest = vitest;
  }

  onTestRunEnd(modules) {
    if (this.vitest.config.testNamePattern) return;
    const lines = modules.flatMap((module) =>
      [...skippedIn(module)].map((skipped) => {
        // A suite counts as skipped when all that it holds is.
        const { location } = [...(skipped.children?.allTests() ?? [])][0] ?? skipped;
        const reason = reasonAt(readFileSync(module.moduleId, 'utf8'), location?.line);
        return `  ${relative('.', module.moduleId)} > ${skipped.fullName}: ${reason}`;
      }),
    );
    if (lines.length > 0) this.vitest.logger.log(['Skipped:', ...lines.sort(), ''].join('\n'));
  }
}
