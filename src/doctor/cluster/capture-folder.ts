import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { groupBy } from '../../base/collections.ts';
import { unreadable } from '../../base/files.ts';
import type { NodeIndex } from '../../node/slurm/node-index.ts';

const ARCHIVE = /\.(tar\.gz|tgz|tar)$/;

export interface CaptureFolder {
  /** The paths that are named after each node. More than one leaves open which is meant. */
  readonly byNode: ReadonlyMap<string, readonly string[]>;
  /** The archives and folders that are named after no node. */
  readonly strays: readonly string[];
}

/** It opens none of the entries, so that one which hangs cannot stop the listing. */
export async function listCaptures(folder: string, nodes: NodeIndex): Promise<CaptureFolder> {
  const found = await readdir(folder, { withFileTypes: true }).catch((error: unknown) => {
    throw unreadable(folder, error);
  });
  const captures = found
    .filter(({ name }) => !name.startsWith('.'))
    // Any other file is a note or a log, such as n1.err, unless it has just a node's name.
    .filter((entry) => !entry.isFile() || ARCHIVE.test(entry.name) || nodes.has(entry.name))
    .map(({ name }) => name)
    .sort();
  const groups = groupBy(captures, (name) => nodes.find(name.replace(ARCHIVE, ''))?.name);
  const byNode = new Map<string, string[]>();
  for (const [node, names] of groups) {
    if (node === undefined) continue;
    byNode.set(
      node,
      names.map((name) => join(folder, name)),
    );
  }
  return { byNode, strays: groups.get(undefined) ?? [] };
}
