import {
  partsOf,
  percent,
  TIMELINE_HEADINGS,
  timelineRows,
} from '../../audit/report/account-parts.ts';
import { usageOf } from '../../audit/report/user-report.ts';
import type { Run } from '../../jobs/model/run.ts';
import { Markup, markup } from './markup.ts';

export const ACCOUNT_STYLE = new Markup(`
h3 { font-size: 1rem; font-weight: normal; margin: 1.2rem 0 .3rem }
.bar { display: flex; height: 1.2rem; max-width: 40rem }
.key i { display: inline-block; width: .8em; height: .8em; margin-right: .3em } .key span { margin-right: 1.2em }
.used { background: #2da44e } .taken { background: #8250df } .stranded { background: #cf222e }
.idle { background: #d4a72c } .unknown { background: #afb8c1 }`);

/** A job's account as a bar, with its timeline under it. Empty for those who may not see it. */
export function renderAccount(run: Run): Markup {
  const parts = run.usage ? partsOf(run.usage) : [];
  if (parts.length === 0) return markup``;
  const bar = parts.map(
    ({ name, share }) =>
      markup`<div class="${name}" style="width: ${(100 * share).toFixed(1)}%"></div>`,
  );
  const key = parts.map(
    ({ name, share, words }) =>
      markup`<span><i class="${name}"></i>${percent(share)} ${words}</span> `,
  );
  const rows = timelineRows(run.timeline ?? []).map(
    (row) => markup`<tr>${row.map((cell) => markup`<td>${cell}</td>`)}</tr>\n`,
  );
  const heading = TIMELINE_HEADINGS.map((text) => markup`<th>${text}</th>`);
  return markup`<h3><b>Job ${run.id}</b> ${usageOf(run)}.</h3>
<div class="bar">${bar}</div><p class="key">${key}</p>
${rows.length === 0 ? '' : markup`<table><tr>${heading}</tr>\n${rows}</table>`}\n`;
}
