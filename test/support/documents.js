import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { PROJECT } from './programs.js';

export const PAGES = [
  'README.md',
  ...readdirSync(join(PROJECT, 'docs'))
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`),
];

export const documentText = (file) => readFileSync(join(PROJECT, file), 'utf8');

/** The fenced blocks of one language that mention `word`. */
export function blocks(file, language, word) {
  const found = documentText(file).matchAll(
    new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, 'gm'),
  );
  return [...found].map(([, text]) => text).filter((text) => text.includes(word));
}

export const shellBlocks = (file, word) => blocks(file, 'sh', word);
