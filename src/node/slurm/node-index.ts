import { blaming } from '../../base/problem.ts';
import { quote } from '../../base/text.ts';
import type { ConfLine } from './conf-syntax.ts';
import { Hostlist } from './hostlist.ts';
import { resolveNodeLine, type NodeLine } from './node-line.ts';
import { records } from './slurm-conf.ts';

/** Well above any real cluster, and few enough to hold every name in memory. */
const MAX_NODES = 250_000;

export interface IndexedNode {
  readonly name: string;
  readonly line: NodeLine;
}

/** Every node of a slurm.conf. For a single node, `findNode` is cheaper: it expands no list. */
export class NodeIndex {
  readonly #byName = new Map<string, IndexedNode>();
  readonly #byHostname = new Map<string, IndexedNode>();

  constructor(lines: readonly ConfLine[]) {
    for (const record of records(lines, 'nodename')) {
      blaming(record.where, () => {
        this.#add(resolveNodeLine(record));
      });
    }
  }

  get names(): string[] {
    return [...this.#byName.keys()];
  }

  has(name: string): boolean {
    return this.#byName.has(name);
  }

  /** By its name, else by its `NodeHostname`, else by either without a domain. */
  find(name: string): IndexedNode | undefined {
    const exactly = (text: string) => this.#byName.get(text) ?? this.#byHostname.get(text);
    return exactly(name) ?? exactly(name.replace(/\..*/s, ''));
  }

  #add(line: NodeLine): void {
    const listOf = (key: string) => {
      const list = new Hostlist(line.settings.get(key) ?? '');
      if (this.#byName.size + list.size <= MAX_NODES) return list.names();
      throw new Error(`there are more than ${MAX_NODES} nodes`);
    };
    const hostnames = listOf('nodehostname');
    for (const [position, name] of listOf('nodename').entries()) {
      const earlier = this.#byName.get(name);
      if (earlier) throw new Error(`node ${quote(name)} is also defined at ${earlier.line.where}`);
      const [node, hostname] = [{ name, line }, hostnames[position]];
      this.#byName.set(name, node);
      if (hostname !== undefined && !this.#byHostname.has(hostname)) {
        this.#byHostname.set(hostname, node);
      }
    }
  }
}
