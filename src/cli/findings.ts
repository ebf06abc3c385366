import type { NotChecked } from '../doctor/gaps.ts';
import { hasErrors, type Finding } from '../base/finding.ts';
import { costOf, toldToOwner } from '../audit/report/user-report.ts';
import { printable } from '../base/text.ts';
import { paint, SEVERITY_COLOURS } from './colour.ts';
import { wrap } from './output.ts';

/** Fixes are never wrapped, so that they can be pasted. */
export function describeFindings(findings: readonly Finding[], width: number): string[] {
  return findings.flatMap((finding) => {
    const { severity, code, fix, nextTime, job, step, file, line } = finding;
    const places = [
      job === undefined ? [] : `job ${job}`,
      step === undefined ? [] : `step ${step}`,
      file === undefined ? [] : [file, line ?? []].flat().join(':'),
    ].flat();
    const place = places.length === 0 ? '' : ` (${printable(places.join(', '))})`;
    const labelled = (label: string, text: string) =>
      text
        .split('\n')
        .map(
          (one, index) => `  ${index === 0 ? label : ' '.repeat(label.length)} ${printable(one)}`,
        );
    return [
      '',
      `${paint(SEVERITY_COLOURS[severity], `${severity}: ${code}`)}${place}${costOf(finding)}`,
      ...wrap(printable(toldToOwner(finding)), width, '  '),
      ...labelled('fix:', fix),
      ...(nextTime === undefined || nextTime === fix ? [] : labelled('next time:', nextTime)),
    ];
  });
}

export function describeNotes(notes: readonly string[], width: number): string[] {
  return notes.flatMap((note) => {
    const [first = '', ...more] = wrap(`Note: ${printable(note)}`, width, '  ');
    return ['', first.trimStart(), ...more];
  });
}

export function describeNotChecked(list: readonly NotChecked[], width: number): string[] {
  const lines = list.flatMap(({ what, why }) =>
    wrap(printable(`${what}: ${why}.`), width, '    ').map((line, index) =>
      index === 0 ? `  - ${line.trimStart()}` : line,
    ),
  );
  return lines.length === 0 ? [] : ['', 'Not checked:', ...lines];
}

export function exitByFindings(findings: readonly Finding[]): void {
  process.exitCode = hasErrors(findings) ? 1 : 0;
}
