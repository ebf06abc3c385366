// The manual's commands, and the output that it shows for them.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { documentText, PAGES } from './documents.js';
import { PROJECT } from './programs.js';

const BLOCK = /^(?:<!-- (\S+) -->\n)?```console\n([^]*?)^```/gm;

export const EXAMPLES = PAGES.flatMap((page) =>
  [...documentText(page).matchAll(BLOCK)].map(([, stage, shown]) => ({
    page,
    stage,
    shown,
    commands: shown.match(/(?<=^\$ ).*/gm),
  })),
);

export const examplesOn = (...stages) => EXAMPLES.filter(({ stage }) => stages.includes(stage));

/** `run` gives a command's output. `blur` hides what differs from run to run. */
export async function expectShown({ page, shown, commands }, run, blur = (text) => text) {
  let actual = '';
  for (const command of commands) actual += `$ ${command}\n${await run(command)}`;
  if (process.env.RECORD && blur(actual) !== blur(shown)) {
    const text = documentText(page).replace(`${shown}\`\`\``, () => `${actual}\`\`\``);
    writeFileSync(join(PROJECT, page), text);
  }
  expect(blur(actual)).toBe(blur(shown));
}
