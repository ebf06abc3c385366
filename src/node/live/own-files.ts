import { realpathSync } from 'node:fs';
import { join } from 'node:path';
import type { OwnFiles } from '../slurm/wiring.ts';
import { nativeFile } from '../linux/addon.ts';
import { unlessGone } from '../../base/files.ts';
import { INSTALLED_HOOK } from '../../base/paths.ts';
import { unlessProblem } from '../../base/problem.ts';

const PACKAGED: OwnFiles = {
  hook: INSTALLED_HOOK,
  plugin: '/usr/lib/affinityd/affinity.so',
  pluginSources: '/usr/share/affinityd/spank',
};

/** A package links the hook into /usr/bin. Installed by npm, it is only where it was built. */
export function ownFiles(): OwnFiles {
  const hook = unlessProblem(() => nativeFile('affinity-hook'));
  if (hook === undefined || unlessGone(() => realpathSync(INSTALLED_HOOK)) === hook) {
    return PACKAGED;
  }
  return {
    hook,
    plugin: join(hook, '../affinity.so'),
    pluginSources: join(hook, '../../../native/spank'),
  };
}
