import { expect, test } from 'vitest';
import { CORPUS, CORPUS_FOLDER, sourceOf } from '../support/corpus.js';
import { ctlJson } from '../support/programs.js';

if (CORPUS.length === 0) {
  process.stderr.write(`Skipping the machine corpus: there is none at ${CORPUS_FOLDER}\n`);
  test.skip('the machine corpus is absent');
}

test.each(CORPUS)('topology --json equals slurmd on $file', async (machine) => {
  const [[kind, path]] = Object.entries(sourceOf(machine));
  for (const [mode, slurm] of Object.entries(machine.slurm)) {
    // The oldest and the newest release lie on either side of every change to the map.
    for (const version of [machine.checkedWith[0], machine.checkedWith.at(-1)]) {
      const parameters = mode === 'default' ? [] : ['--slurmd-parameters', mode];
      const report = await ctlJson([
        'topology',
        `--${kind}`,
        path,
        '--slurm-version',
        version,
        ...parameters,
      ]);
      expect(report, `${mode} on ${version}`).toMatchObject({
        online: machine.online,
        slurm: { ...slurm, regular: machine.regular },
      });
      if (machine.gpus) expect(report.gpus).toMatchObject(machine.gpus);
    }
  }
});
