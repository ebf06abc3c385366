import type { Finding } from '../../base/finding.ts';
import type { Run } from '../../jobs/model/run.ts';
import type { TopologyReport } from '../../node/slurm/topology-report.ts';
import { Markup, markup } from './markup.ts';
import { holdersOf, pictureOf } from './picture.ts';
import { drawSvg, fillOf } from './svg.ts';
import { ACCOUNT_STYLE, renderAccount } from './account.ts';

const STYLE = new Markup(`
body { font: 15px/1.45 system-ui, sans-serif; color: #1b1f24; background: #fff; margin: 1.5rem auto; max-width: 1140px; padding: 0 1rem }
h1 { margin-bottom: .5rem } h2 { font-size: 1.15rem; margin: 1.6rem 0 .5rem }
figure { margin: 0 -10px; overflow-x: auto }
table { border-collapse: collapse } th, td { padding: .2rem 1.2rem .2rem 0; text-align: left; vertical-align: top; overflow-wrap: anywhere }
th { border-bottom: 1px solid #8c959f; white-space: nowrap }
article { border-left: 4px solid; padding: .1rem .8rem; margin: .8rem 0 } article p { margin: .3rem 0 }
.error { border-color: #cf222e } .warning { border-color: #bf8700 } .info { border-color: #0969da }
pre { background: #f6f8fa; margin: .3rem 0; overflow-x: auto; padding: .4rem .6rem }`);

export interface PageFacts {
  readonly host: string;
  readonly topology: TopologyReport;
  readonly understandsLayout: boolean;
  readonly jobs: readonly Run[];
  readonly findings: readonly Finding[];
}

/** The whole of the page at `/`. It has no script and loads nothing. */
export function renderPage({
  host,
  topology,
  understandsLayout,
  jobs,
  findings,
}: PageFacts): string {
  const noJobs = understandsLayout
    ? 'No jobs.'
    : "Unknown: Slurm's cgroup layout is not understood.";
  return markup`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="refresh" content="30"><link rel="icon" href="data:,">
<title>${host} - affinityd</title><style>${STYLE}${ACCOUNT_STYLE}</style></head>
<body><h1>${host}</h1>
${findings.length === 0 ? markup`<p>No findings.</p>` : findings.map(renderFinding)}
<figure>${drawSvg(pictureOf(topology, holdersOf(jobs)))}</figure>
<h2>Jobs</h2>
${jobs.length === 0 ? markup`<p>${noJobs}</p>` : renderJobs(jobs)}
${jobs.map(renderAccount)}
</body></html>
`.text;
}

function renderFinding({ severity, code, job, file, line, message, fix }: Finding): Markup {
  const place = job === undefined ? [file ?? [], line ?? []].flat().join(':') : `job ${job}`;
  const lines = fix.split('\n').map((text) => markup`${text}\n`);
  return markup`<article class="${severity}"><p><b>${severity}: ${code}</b> ${place}</p>
<p>${message}</p><pre>${lines}</pre></article>\n`;
}

function renderJobs(jobs: readonly Run[]): Markup {
  const hasDetail = jobs.some(({ steps }) => steps);
  const rows = jobs.map(({ id, cpus = 'unknown', abstractCpus = '', steps = [] }, index) => {
    const names = new Set(
      steps.flatMap((step) => (step.running ? step.tasks.map((t) => t.name) : [])),
    );
    return markup`<tr><td><svg width="12" height="12"><rect width="12" height="12" fill="${fillOf(index)}"/></svg> ${id}</td>
<td>${cpus}</td><td>${abstractCpus}</td>${hasDetail ? markup`<td>${[...names].join(', ')}</td>` : ''}</tr>\n`;
  });
  const programs = hasDetail ? markup`<th>Programs</th>` : '';
  return markup`<table><tr><th>Job</th><th>Machine CPUs</th><th>Abstract CPUs</th>${programs}</tr>\n${rows}</table>`;
}
