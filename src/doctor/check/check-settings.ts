/** Settings that the target release has removed, or never had. They need no hardware. */
import { groupBy } from '../../base/collections.ts';
import { change, removal, type Edit, type FileKind } from '../../node/slurm/conf-draft.ts';
import { keysOf, type KeyScope } from '../../node/slurm/conf-keys.ts';
import { recordKind, type ConfLine } from '../../node/slurm/conf-syntax.ts';
import type { SlurmView } from '../../node/slurm/numbering.ts';
import {
  CLASHES,
  REMOVED_SETTINGS,
  type RemovedSetting,
} from '../../node/slurm/removed-settings.ts';
import { isYes, neededTaskPlugins } from '../../node/slurm/site-facts.ts';
import { lineSetting } from '../../node/slurm/slurm-conf.ts';
import type { SlurmVersion } from '../../node/slurm/version.ts';
import { nearest, quote } from '../../base/text.ts';
import { faultAt, type ConfFault } from './conf-fault.ts';

const REMOVED = groupBy(REMOVED_SETTINGS, ({ file, key }) => `${file} ${key.toLowerCase()}`);
/** Their other keys are few, and have never changed. */
const OTHER_RECORDS = ['downnodes', 'nodeset', 'frontendname', 'poweraction'];
const DIES = 'Slurm does not start with it';

export function checkSettings(slurm: SlurmView): ConfFault[] {
  const { files = {}, version } = slurm;
  const removed = (['slurm', 'cgroup'] as const).flatMap((file) =>
    (files[file]?.lines ?? []).flatMap((line) =>
      removedIn(file, line, version).map((row) => removedFault(slurm, line, row)),
    ),
  );
  return [...removed, ...clashes(slurm), ...(knowsKeysOf(version) ? unknownKeys(slurm) : [])];
}

export function knowsKeysOf(version: SlurmVersion): boolean {
  return version.atLeast('22.05') && !version.isNewerThanKnown;
}

function scopeOf(file: FileKind, line: ConfLine): KeyScope {
  const kind = recordKind(line);
  return file === 'slurm' && (kind === 'nodename' || kind === 'partitionname') ? kind : file;
}

/** A plugin may be named with or without its kind. */
const bare = (word: string) => word.toLowerCase().replace(/^.*\//, '');

function isWord(text: string, word: string): boolean {
  return word === 'yes' ? isYes(text) : bare(text) === bare(word);
}

function wordsAt({ settings }: ConfLine, key: string): string[] {
  return settings.get(key.toLowerCase())?.split(',') ?? [];
}

function removedIn(file: FileKind, line: ConfLine, version: SlurmVersion): RemovedSetting[] {
  if (scopeOf(file, line) !== file) return [];
  return [...line.settings.keys()].flatMap((key) => {
    const rows = (REMOVED.get(`${file} ${key}`) ?? []).filter(
      ({ since, word, needsOwnBuild }) =>
        (needsOwnBuild || version.atLeast(since)) &&
        (!word || wordsAt(line, key).some((text) => isWord(text, word))),
    );
    return rows.every(({ word }) => word) ? rows : rows.slice(-1);
  });
}

function removedFault(slurm: SlurmView, line: ConfLine, row: RemovedSetting): ConfFault {
  const { key, word, since, isFatal, successor } = row;
  const [newKey, newWord] = successor?.includes('=') ? successor.split('=') : [];
  const edits = [
    key === 'FrontendName'
      ? removal(line, true)
      : withoutWord(line, key, word, newKey ? undefined : successor),
    ...(newKey && newWord ? withWord(slurm, newKey, newWord) : []),
  ];
  const isAffinity = key === 'TaskAffinity';
  const plugins = isAffinity && word && neededTaskPlugins(slurm.files?.slurm?.lines ?? []);
  const written = [key, word ?? []].flat().join('=');
  const cause = slurm.version.atLeast(since)
    ? `Since ${since}, Slurm has no ${written}`
    : `${written} needs a special build, and ${since} removed it`;
  return faultAt(line, isAffinity ? 'task-plugin' : 'setting-removed', {
    message: `${cause}. ${isFatal ? DIES : 'It is ignored, and a later release may refuse it'}.`,
    nodeInvalid: isFatal,
    severity: isFatal ? 'error' : 'info',
    advice: plugins ? `# Binding takes ${plugins} in slurm.conf.` : undefined,
    edits,
    details: { key, since },
  });
}

function withoutWord(line: ConfLine, key: string, word?: string, successor?: string): Edit {
  const words = word === undefined ? [] : wordsAt(line, key);
  const kept = words.flatMap((text) => (isWord(text, word ?? '') ? (successor ?? []) : text));
  return change(line, { [key]: kept.join() || undefined }, true);
}

/** The edits that put a word into a cluster-wide list. */
export function withWord({ files }: SlurmView, key: string, word: string): Edit[] {
  const line = lineSetting(files?.slurm?.lines ?? [], key);
  if (!line) return [{ file: 'slurm', add: [`${key}=${word}`] }];
  const words = wordsAt(line, key).filter((text) => text !== '');
  if (words.some((text) => isWord(text, word))) return [];
  return [change(line, { [key]: [...words, word].join() }, true)];
}

function clashes({ files, version }: SlurmView): ConfFault[] {
  const lineWith = (setting: string) => {
    const [key = '', word = ''] = setting.split('=');
    const line = lineSetting(files?.slurm?.lines ?? [], key);
    return line && wordsAt(line, key).some((text) => isWord(text, word)) && { line, key, word };
  };
  return CLASHES.flatMap(({ since, one, other, successor }) => {
    const found = (!since || version.atLeast(since)) && lineWith(other) && lineWith(one);
    if (!found) return [];
    const { line, key, word } = found;
    return faultAt(line, 'setting-removed', {
      message: `${since ? `Since ${since}, ` : ''}${one} cannot go with ${other}. ${DIES}.`,
      nodeInvalid: true,
      edits: [withoutWord(line, key, word, successor)],
      details: { key, ...(since && { since }) },
    });
  });
}

function unknownKeys({ files = {}, version }: SlurmView): ConfFault[] {
  const known = new Map<KeyScope, Map<string, string>>();
  const keysIn = (scope: KeyScope) => {
    const keys = known.get(scope) ?? keysOf(scope, version);
    known.set(scope, keys);
    return keys;
  };
  return (['slurm', 'gres', 'cgroup'] as const).flatMap((file) =>
    (files[file]?.lines ?? []).flatMap((line) => {
      if (OTHER_RECORDS.includes(recordKind(line) ?? '') && file === 'slurm') return [];
      const keys = keysIn(scopeOf(file, line));
      // What a record does not take, Slurm reads as a cluster-wide setting.
      const isKnown = (key: string) =>
        keys.has(key) || keysIn(file).has(key) || REMOVED.has(`${file} ${key}`);
      return [...line.settings.keys()]
        .filter((key) => !isKnown(key))
        .map((key) => unknownFault(line, key, keys, version));
    }),
  );
}

function unknownFault(
  line: ConfLine,
  key: string,
  keys: ReadonlyMap<string, string>,
  version: SlurmVersion,
): ConfFault {
  const pattern = new RegExp(`(?<=^|\\s)${key.replaceAll('.', '\\.')}(?=\\s*[-+*/]?=)`, 'i');
  const written = pattern.exec(line.text)?.[0] ?? key;
  const meant = keys.get(nearest(key, [...keys.keys()]) ?? '');
  const rename = {
    line,
    forAll: true,
    into: (text: string) => [text.replace(pattern, meant ?? '')],
  };
  return faultAt(line, 'setting-unknown', {
    message: `Slurm ${version} has no ${quote(written)} here${meant ? `; did you mean ${meant}?` : '.'} ${DIES}.`,
    nodeInvalid: true,
    edits: [meant ? rename : change(line, { [key]: undefined }, true)],
    details: { key: written },
  });
}
