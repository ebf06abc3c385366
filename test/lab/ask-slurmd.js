// Has real Slurm try configurations, several at once, each with its own daemons and /dev.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { digestOf } from '../differential/answers.js';
import { deviceFiles } from '../differential/configurations.js';
import { scratch } from '../support/scratch.js';

/** Many wait 20 s for a missing file, which costs no CPU. */
const AT_ONCE = 5;
const VENDOR_OF = { nvml: 'nvidia', rsmi: 'amd', oneapi: 'intel' };

export const SET_UP = `
  echo +cpu +cpuset +memory >/sys/fs/cgroup/cgroup.subtree_control
  echo 127.0.0.1 n1 n2 n3 m1 >>/etc/hosts
  systemctl stop slurmd slurmctld affinityd.socket affinityd`;

const commonLines = (folder, port) => `ClusterName=lab
SlurmctldHost=node1(127.0.0.1)
SlurmctldPort=${port}
SlurmdPort=${port + 1}
StateSaveLocation=${folder}/state
SlurmdSpoolDir=${folder}/spool
SlurmctldPidFile=${folder}/ctld.pid
SlurmdPidFile=${folder}/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
`;

function devicesOf({ gpus, vendor, hasDriver }) {
  const cards = vendor === 'amd' ? gpus.map((_, index) => `/dev/dri/card${index + 1}`) : [];
  const files = gpus.map(({ file }, index) =>
    vendor === 'amd' ? `/dev/dri/renderD${128 + index}` : file,
  );
  return hasDriver ? [...files, ...cards] : [];
}

/** Slurm reaches a GPU's CPUs through its driver's folder. */
function driverFiles(hardware) {
  const entries = Object.entries(deviceFiles(hardware));
  return Object.fromEntries(
    entries.map(([path, text]) => [path.replace('pci/devices', 'pci/drivers/nvidia'), text]),
  );
}

/**
 * The lab has no GPU library, so where one would be asked, Slurm's own stand-in gives its answer.
 * AutoDetect=nvidia needs none, and really reads the made-up /proc and /sys.
 */
function detection({ files, hardware }, release) {
  const gres = files['gres.conf'];
  const [, mode] =
    /^NodeName=(?:n2|n\[1-3]) AutoDetect=(\w+)/m.exec(gres) ??
    /^AutoDetect=(\w+)/m.exec(gres) ??
    [];
  const { gpus, vendor, hasDriver } = hardware;
  const isAsked = VENDOR_OF[mode] === vendor || (mode === 'full' && release === '26.05');
  if (!isAsked || !hasDriver || gpus.length === 0) {
    return mode === 'nvidia' ? driverFiles(hardware) : {};
  }
  const lines = gpus.map(({ model = 'Instinct MI210', cores }, index) => {
    const links = gpus.map((_, other) => (other === index ? -1 : 0));
    const name = model.toLowerCase().replaceAll(' ', '_');
    return `${name}|8|${cores.join('-')}|${links}|${devicesOf(hardware)[index]}\n`;
  });
  // The stand-in confuses the two numberings, so it cannot judge Cores.
  return { 'fake_gpus.conf': lines.join(''), 'gres.conf': gres.replace(/ Cores=\S+/g, '') };
}

let port = 17_000;

export async function askSlurmd(guest, release, questions) {
  const pools = new Map();
  const files = questions.flatMap((question, index) => {
    const devices = devicesOf(question.hardware);
    const pool = `/dev/shm/dev-${digestOf(devices)}`;
    pools.set(pool, devices);
    const own = {
      ...question.files,
      ...detection(question, release),
      'slurm.conf': commonLines(`/tmp/try/${index}`, (port += 2)) + question.files['slurm.conf'],
      'cgroup.conf': `IgnoreSystemd=yes\n${question.files['cgroup.conf']}`,
      devices: pool,
    };
    return Object.entries(own).map(([name, text]) => [`${index}/${name}`, text]);
  });
  execFileSync('tar', [
    '-cf',
    join(guest.share, 'try.tar'),
    '-C',
    scratch(Object.fromEntries(files)),
    '.',
  ]);
  const makePools = [...pools].map(
    ([pool, devices]) => `[ -d ${pool} ] || {
      mkdir -p ${pool}/dri; cp -a /dev/{null,urandom,random,zero} ${pool}
      ${devices.map((file, minor) => `mknod ${pool}${file.slice(4)} c 195 ${minor}`).join('\n')}
    }`,
  );
  const output = await guest.run(`
    mount -o remount,dev /dev/shm
    ${makePools.join('\n')}
    rm -rf /tmp/try; mkdir /tmp/try; cd /tmp/try; tar -xf /lab/try.tar
    ls | xargs -P${AT_ONCE} -n1 try-slurm
    grep -H '' */node */seconds */*.log`);
  const textOf = (path) => (output.match(new RegExp(`(?<=^${path}:).*`, 'gm')) ?? []).join('\n');
  return questions.map((_, index) =>
    answerIn(
      ...['node', 'slurmd.log', 'ctld.log', 'seconds'].map((name) => textOf(`${index}/${name}`)),
    ),
  );
}

function answerIn(node, slurmd, controller, seconds) {
  if (seconds >= 150) throw new Error(`Slurm gave no answer:\n${slurmd}\n${controller}`);
  if (/ State=IDLE\*? /.test(node)) {
    return { gres: /Gres=(\S+)/.exec(node)[1].replace('(null)', '') };
  }
  const log = `${slurmd}\n${controller}`;
  const [why] =
    /(?<=Reason=)[^[]+/.exec(node) ??
    /(?<=fatal: ).*/.exec(log) ??
    (slurmd.match(/(?<=error: ).*/g) ?? controller.match(/(?<=error: ).*/g)).slice(-1);
  return {
    why: why
      .replace(/\/tmp\/try\/\d+\//g, '')
      .trim()
      .slice(0, 100),
  };
}
