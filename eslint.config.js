import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

/** The folders of src, each of which may import only from those before it. */
const PURE = [
  'ids',
  'topology',
  'slurm',
  'placement',
  'binding',
  'findings',
  'checks',
  'picture',
  'prometheus',
];
const SYSTEM = ['linux', 'devices', 'state', 'node', 'cluster'];
const DAEMON = ['enforce', 'allocations', 'launch', 'observe', 'audit', 'report', 'service'];
const EDGES = ['api', 'cli'];
const FOLDERS = [...PURE, ...SYSTEM, ...DAEMON, ...EDGES];

const unplaced = readdirSync(join(import.meta.dirname, 'src'), { withFileTypes: true }).find(
  (entry) => entry.isDirectory() && !FOLDERS.includes(entry.name),
);
if (unplaced) throw new Error(`give src/${unplaced.name} its place in eslint.config.js`);

function layer(folder) {
  const later = FOLDERS.slice(FOLDERS.indexOf(folder) + 1).join('|') || '$^';
  const backwards = `^(\\.\\./)+(${later})/`;
  const message = `src/${folder} may import only from the folders before it in eslint.config.js.`;
  const system = ['node:*', '!node:path', '!node:crypto', '!node:util'];
  const patterns = [
    { regex: backwards, message },
    ...(PURE.includes(folder) ? [{ group: system }] : []),
  ];
  const selector = `ImportExpression[source.value=/${backwards.replaceAll('/', '\\x2f')}/]`;
  return {
    files: [`src/${folder}/**`],
    rules: {
      'no-restricted-imports': ['error', { patterns }],
      'no-restricted-syntax': ['error', { selector, message }],
    },
  };
}

export default defineConfig(
  globalIgnores(['build', 'dist']),
  js.configs.recommended,
  {
    languageOptions: { globals: globals.node },
    rules: { eqeqeq: 'error', curly: ['error', 'multi-line'] },
  },
  {
    files: ['src/**/*.ts', 'daemon/**/*.ts'],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': [
        'error',
        {
          allowNumber: true,
          allow: ['IdSet', 'CpuSet', 'NumaSet', 'Cores', 'ResourceSet', 'SlurmVersion'],
        },
      ],
      '@typescript-eslint/switch-exhaustiveness-check': [
        'error',
        { considerDefaultExhaustiveForUnions: true },
      ],
    },
  },
  FOLDERS.map(layer),
);
