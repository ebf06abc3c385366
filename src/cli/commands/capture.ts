import { writeFile } from 'node:fs/promises';
import { packArchive } from '../../node/linux/archive.ts';
import { captureFiles } from '../../node/live/capture.ts';
import { openSysroot } from '../../node/linux/hardware.ts';
import { errnoOf } from '../../base/files.ts';
import { messageOf, Problem } from '../../base/problem.ts';
import { printable } from '../../base/text.ts';
import { show, type OutputOptions } from '../output.ts';

interface Options extends OutputOptions {
  readonly sysroot?: string;
}

export async function run(options: Options, operands: string[]): Promise<void> {
  const [file = 'node-capture.tar.gz'] = operands;
  const files = captureFiles(await openSysroot(options.sysroot));
  if (files.size === 0) {
    throw new Problem('unreadable-input', `${options.sysroot ?? '/'} holds no /sys`);
  }
  if (file === '-') {
    if (options.json || process.stdout.isTTY) {
      throw new Problem('bad-request', '- writes the archive alone, and only to a file or a pipe');
    }
    process.stdout.write(packArchive(files));
    return;
  }
  await writeFile(file, packArchive(files), { flag: 'wx' }).catch((error: unknown) => {
    const cause = errnoOf(error) === 'EEXIST' ? 'it exists already' : messageOf(error);
    throw new Problem('bad-request', `cannot write ${file}: ${cause}`);
  });
  show(options, { file, files: files.size }, () => [
    printable(`Wrote ${files.size} files to ${file}. Try: affinityctl topology --sysroot ${file}`),
  ]);
}
