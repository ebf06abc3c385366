import type { LineChange } from './conf-draft.ts';
import { logicalLines } from './conf-syntax.ts';

/** A file's text after these changes. Other lines, all comments and the line ends stay as they are. */
export function rewrite(content: string, changes: readonly LineChange[]): string {
  const lines: string[] = content.match(/[^\r\n]*(?:\r\n?|\n)|[^\r\n]+/g) ?? [];
  const ending = /\r\n?|\n/.exec(content)?.[0] ?? '\n';
  const lengths = new Map([...logicalLines(content)].map(({ number, length }) => [number, length]));
  for (const { line, after } of changes) {
    if (line === undefined) continue;
    const length = lengths.get(line) ?? 1;
    const comments = lines
      .slice(line - 1, line - 1 + length)
      .flatMap((old) => /^(?:\\.|[^\\#])*(#.*)/.exec(old)?.[1] ?? []);
    const [first, ...rest] = after;
    const texts = [[first ?? [], comments].flat().join(' ') || [], rest].flat();
    lines.fill('', line - 1, line - 1 + length)[line - 1] = texts.map((t) => t + ending).join('');
  }
  const kept = lines.join('');
  const added = changes.flatMap(({ line, after }) => (line === undefined ? after : []));
  const isOpen = added.length > 0 && /[^\r\n]$/.test(kept);
  return kept + (isOpen ? ending : '') + added.map((text) => text + ending).join('');
}
