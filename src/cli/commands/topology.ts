import type { Sources } from '../../node/live/discovery.ts';
import { pictureOf } from '../../serve/picture/picture.ts';
import { reportTopology } from '../../node/slurm/topology-report.ts';
import { loadMachine } from '../machine.ts';
import { drawNode } from '../node-picture.ts';
import { showPicture, terminalWidth, type PictureOptions } from '../output.ts';

export async function run(options: Sources & PictureOptions): Promise<void> {
  const report = reportTopology(await loadMachine(options, { withDevices: true }));
  const picture = pictureOf(report);
  await showPicture(
    options,
    report,
    () => picture,
    () => drawNode(picture, terminalWidth()),
  );
}
