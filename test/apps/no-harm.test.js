// A program gives the same result however it is bound. healthy.test.js has it unbound.
import { expect, test } from 'vitest';
import { HEALTHY } from './healthy.js';
import { useJobs, wanted } from './node.js';

const nodeFor = useJobs();
/** What mpirun tells a lone rank, for a program that has no launcher. */
const AS_RANK = 'MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1 affinity-rank';

const wrapped = (script) =>
  script.includes('$WRAP')
    ? script.replaceAll('$WRAP', 'affinity-rank')
    : `${AS_RANK} bash -ec '. "$0"; eval "$1"' "$0" '${script.replaceAll("'", `'\\''`)}'`;

test.for(wanted(HEALTHY))('%s', async ([, healthy], context) => {
  const job = { ...healthy, seconds: 0.3, settings: { 'binding.default': 'auto,ranks' } };
  const run = await nodeFor(job, context);
  const ways = {
    auto: { spec: 'auto' },
    'auto,ranks': { spec: 'auto,ranks' },
    'the wrapper': { script: wrapped(job.script) },
    "a site's default": { spec: '' },
  };
  for (const [way, change] of Object.entries(ways)) {
    const { status, result, output, run: seen } = await run({ ...job, ...change });
    const isBound = seen.steps.some(({ tasks }) =>
      tasks.some(({ source }) => source === 'affinityd'),
    );
    expect({ status, result, isBound }, `under ${way}: ${output}`).toEqual({
      status: 0,
      result: job.result,
      isBound: true,
    });
  }
});
