import { readdir, stat } from 'node:fs/promises';
import { readText, unreadable } from '../../base/files.ts';

/** The way to a site's own files, such as slurm.conf and its scripts. They may be on a file server. */
export interface SiteFiles {
  readonly read: (path: string) => Promise<string>;
  /** The names in a folder. */
  readonly list: (folder: string) => Promise<string[]>;
  /** For each path, whether something other than a folder is there. */
  readonly areFiles: (paths: readonly string[]) => Promise<boolean[]>;
}

/** For commands, which may wait for as long as a file takes. */
export const LOCAL_FILES: SiteFiles = {
  read: readText,
  list: (folder) =>
    readdir(folder).catch((error: unknown) => {
      throw unreadable(folder, error);
    }),
  areFiles: (paths) =>
    Promise.all(
      paths.map((path) =>
        stat(path).then(
          (found) => !found.isDirectory(),
          () => false,
        ),
      ),
    ),
};
