// What check and conf say of a configuration, and where that disagrees with Slurm.
import { checkNode, checkSite } from '../../src/doctor/check/check.ts';
import { proposeConf } from '../../src/doctor/conf/conf.ts';
import { range, sum } from '../../src/base/collections.ts';
import { readDevices } from '../../src/node/devices/discovery.ts';
import { discoverSlurm } from '../../src/node/live/discovery.ts';
import { rewrite } from '../../src/node/slurm/conf-rewrite.ts';
import { machineOf } from '../../src/node/slurm/machine.ts';
import { gpuCounts } from '../../src/node/slurm/node-resources.ts';
import { applyFix } from '../support/fixes.js';
import { cpusOf, driFiles, gpuFiles, numaFiles, pciFiles, sysfsMask } from '../support/machines.js';
import { sysfsOf, sysrootOf, topologyFrom } from '../support/machines.js';
import { GUEST, kernelCpusOf } from './draw-configurations.js';

const WIRED = { scripts: [], stack: [{ plugin: 'affinity.so' }] };
const MAX_FIXES = 8;

/** The GPUs' part of /sys and /proc. */
export function deviceFiles({ vendor, gpus, hasDriver }) {
  const near = gpus.map(({ cores }) => kernelCpusOf(cores).join());
  const minors = gpus.map(({ file }) => Number(/\d+$/.exec(file)));
  const files = Object.entries(
    vendor === 'amd'
      ? driFiles(vendor, near)
      : gpuFiles(
          near,
          minors,
          gpus.map(({ model }) => model),
        ),
  );
  return {
    ...pciFiles('0000:00:00.0', { code: '0x060000', vendor: '0x8086' }),
    ...Object.fromEntries(files.filter(([path]) => hasDriver || !/^proc|\/drm\//.test(path))),
  };
}

async function machineFor({ files, hardware }, slurmVersion) {
  const cpus = cpusOf(GUEST.shape, { numa: GUEST.numa, l3: 1 });
  const memory = range(4).map((node) => numaFiles(node, sysfsMask(kernelCpusOf([node])), 480));
  const all = Object.assign(sysfsOf(cpus), ...memory, deviceFiles(hardware));
  const found = { topology: topologyFrom(all), sys: sysrootOf(all) };
  const disk = {
    read: async (path) => files[path],
    areFiles: async (paths) => paths.map(() => true),
  };
  const sources = { sysroot: 'n2', slurmConf: 'slurm.conf', node: 'n2', slurmVersion };
  const slurm = await discoverSlurm(sources, disk);
  if (slurm.sideProblem) throw slurm.sideProblem;
  return machineOf(found.topology, slurm, readDevices(found, {}));
}

/** The lab's Slurm runs without the task plugins, of which check would speak too. */
function findingsOn(machine) {
  const findings = [...checkNode(machine), ...checkSite(machine.slurm, WIRED)];
  return findings.filter(
    ({ code, details }) => code !== 'task-plugin' || details.key !== 'TaskPlugin',
  );
}

/** What check finds, and the configurations after its fixes, one by one, and after conf. */
export async function examine(drawn, version) {
  const machine = await machineFor(drawn, version);
  const findings = findingsOn(machine);
  let [fixed, left] = [drawn, findings];
  for (let round = 0; round < MAX_FIXES && left.length > 0; round++) {
    const { files, commands } = applyFix(fixed.files, left[0]);
    const loadsDriver = commands.some((command) => command.startsWith('modprobe'));
    fixed = {
      files,
      hardware: loadsDriver ? { ...fixed.hardware, hasDriver: true } : fixed.hardware,
    };
    left = findingsOn(await machineFor(fixed, version));
  }
  const { edits, findings: unmended } = proposeConf(machine, {});
  const texts = Object.entries(drawn.files).map(([name, text]) => [
    name,
    rewrite(
      text,
      edits.filter(({ file }) => file === name),
    ),
  ]);
  const needsMore = unmended.some(({ details }) => details.nodeInvalid);
  const proposed = needsMore ? fixed : { ...drawn, files: Object.fromEntries(texts) };
  const [ofFixed, ofProposed] = await Promise.all(
    [fixed, proposed].map((c) => machineFor(c, version)),
  );
  const promisedBy = ({ slurm }) =>
    sum([...gpuCounts(slurm.nodeLine.settings.get('gres')).values()]);
  return {
    findings,
    left,
    outcomes: [
      { name: 'as drawn', question: drawn, gpus: promisedBy(machine) },
      { name: 'after the fixes', question: fixed, gpus: promisedBy(ofFixed) },
      { name: 'after conf', question: proposed, gpus: promisedBy(ofProposed) },
    ].map((one) => ({ ...one, question: withoutComments(one.question) })),
  };
}

/** Slurm need not be asked twice about files that differ only so. */
function withoutComments({ files, hardware }) {
  const texts = Object.entries(files).map(([name, text]) => [name, text.replace(/^#.*\n/gm, '')]);
  return { files: Object.fromEntries(texts), hardware };
}

/** An answer is `{ gres }` for a node that came up, or `{ why }`. */
export function disagreements({ findings, left, outcomes }, answers) {
  const [drawn, ...mended] = outcomes.map((one) => ({ ...one, ...answers.to(one.question) }));
  const hasItsGpus = ({ gres, gpus }) => sum([...gpuCounts(gres).values()]) === gpus;
  const isUp = drawn.why === undefined;
  const complaints = [
    findings.some(({ details }) => details.nodeInvalid) === isUp &&
      (isUp
        ? 'check refuses a node that comes up'
        : `check passes a node that fails: ${drawn.why}`),
    isUp && !hasItsGpus(drawn) && findings.length === 0 && `check passes a node with ${drawn.gres}`,
    left.length > 0 && `the fixes do not end: ${left[0].message}`,
    ...(findings.length === 0 && !isUp ? [] : mended).map(
      (one) => (one.why !== undefined || !hasItsGpus(one)) && `${one.name}: ${one.why ?? one.gres}`,
    ),
  ].filter(Boolean);
  const said = findings.map(({ message, fix }) => `${message}\n${fix}`);
  return complaints.length === 0 ? [] : [{ complaints, ...drawn.question, said }];
}
