// An ESLint rule that holds src to the tree which docs/architecture.md describes.
import { readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';

const SRC = join(import.meta.dirname, '../src');

/**
 * The folders in each folder, from the ground up. One may import from those on earlier floors, and
 * not from those beside it. "." stands for the files that lie in the folder itself.
 */
const FLOORS = {
  '.': ['base', 'node', 'planner', 'settings', 'jobs', ['bind', 'audit', 'doctor'], 'serve', 'cli'],
  node: ['ids', 'topology', 'slurm', 'linux', 'devices', 'live'],
  planner: ['placement', '.'],
  jobs: ['model', 'state', 'snapshot', 'runs'],
  bind: [['decide', 'hold'], 'launch', 'workers'],
  audit: ['account', 'advice', 'sample', 'findings', '.', 'report'],
  doctor: ['.', ['fit', 'setup'], 'check', ['conf', 'cluster']],
  serve: [['picture', 'service'], 'metrics', 'api', '.'],
};

/** These touch no file, process or socket. */
const PURE = [
  /^node\/(ids|topology|slurm)\//,
  /^planner\//,
  /^jobs\/model\//,
  /^bind\/decide\//,
  /^audit\/(account|advice|findings)\//,
  /^doctor\/(check|conf|fit|setup)\//,
  /^serve\/picture\//,
];
const HARMLESS = ['node:path', 'node:crypto', 'node:util'];

const floorOf = (parent, name) =>
  FLOORS[parent].findIndex((floor) => [floor].flat().includes(name));

/** Why `from` may not import `to`, if it may not. Both are paths within src. */
export function misplacement(from, to) {
  const [own, other] = [from, to].map((file) => [...file.split('/').slice(0, -1), '.', '.']);
  const depth = own[0] === other[0] ? 1 : 0;
  const parent = depth === 0 ? '.' : own[0];
  if (own[depth] === other[depth] || !FLOORS[parent]) return undefined;
  const [mine, theirs] = [own, other].map((folders) => floorOf(parent, folders[depth]));
  if (mine < 0 || theirs < 0) return 'Give the new folder its floor in scripts/layout-rule.js.';
  const [a, b] = [own, other].map((folders) => join('src', parent, folders[depth]));
  return theirs < mine ? undefined : `${a} may not import from ${b}.`;
}

const imports = new Map();

function importsOf(file) {
  if (!imports.has(file)) {
    const found = readFileSync(file, 'utf8').matchAll(/(?:from |import\()'(\.[^']*\.ts)'/g);
    imports.set(
      file,
      [...found].map(([, path]) => join(dirname(file), path)),
    );
  }
  return imports.get(file);
}

function leadsTo(start, goal) {
  const reached = new Set([start]);
  for (const file of reached) for (const next of importsOf(file)) reached.add(next);
  return reached.has(goal);
}

export default {
  create(context) {
    const own = relative(SRC, context.filename);
    const check = ({ source: node }) => {
      const path = node?.value;
      if (typeof path !== 'string' || own.startsWith('..')) return;
      const report = (message) => message && context.report({ node, message });
      if (path.startsWith('node:') && !HARMLESS.includes(path)) {
        report(PURE.some((folder) => folder.test(own)) && 'This folder is pure.');
      }
      if (!/^\..*\.ts$/.test(path)) return;
      const target = join(dirname(context.filename), path);
      report(misplacement(own, relative(SRC, target)));
      report(
        leadsTo(target, context.filename) && 'That file imports this one, however indirectly.',
      );
    };
    return { ImportDeclaration: check, ImportExpression: check, ExportNamedDeclaration: check };
  },
};
