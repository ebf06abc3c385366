import js from '@eslint/js';
import { defineConfig, globalIgnores } from 'eslint/config';
import globals from 'globals';
import typescript from 'typescript-eslint';

const PURE = ['ids', 'topology', 'slurm', 'binding', 'findings', 'picture', 'advice'];
const EFFECTS = ['linux', 'gpu', 'jobs'];
const EDGES = ['api', 'cli'];

/** Imports point from edges to effects to pure code, never back. */
function layer(folders, outerFolders, modules = []) {
  const group = [...outerFolders.map((folder) => `**/${folder}/*`), ...modules];
  return {
    files: folders.map((folder) => `src/${folder}/**`),
    rules: { 'no-restricted-imports': ['error', { patterns: [{ group }] }] },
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
  layer(PURE, [...EFFECTS, ...EDGES], ['node:*', '!node:path', '!node:crypto', '!node:util']),
  layer(EFFECTS, EDGES),
);
