import { shellWord } from '../../src/base/text.ts';

/**
 * A shell script that does what the output of `affinityctl setup` says, as a person would: it goes
 * by the headings, and changes no line. `folder` holds slurm.conf and cgroup.conf.
 */
export function pasted(output, folder) {
  const [slurm, cgroup] = ['slurm', 'cgroup'].map((name) => shellWord(`${folder}/${name}.conf`));
  const print = (lines) => `printf '%s\\n' ${lines.map(shellWord).join(' ')}`;
  const steps = output.split('\n\n').flatMap((part) => {
    const [heading, ...lines] = part.trim().split('\n');
    const file = shellWord(/ (\/.*):$/.exec(heading)?.[1] ?? '');
    if (heading.startsWith('# As root')) return lines;
    if (heading.startsWith('# In cgroup.conf')) return `${print(lines)} >>${cgroup}`;
    if (heading.startsWith('# Add to slurm.conf')) return `${print(lines)} >>${slurm}`;
    if (heading.startsWith('# In slurm.conf, in place of')) {
      const drops = lines.map((line) => `sed -i '/^${line.split('=')[0]}=/Id' ${slurm}`);
      return [...drops, `${print(lines)} >>${slurm}`];
    }
    if (heading.startsWith('# At the top of')) {
      return `rest=$(cat ${file}); ${print(lines)} "$rest" >${file}`;
    }
    if (heading.startsWith('# Remove from')) {
      const text = shellWord(lines[0].replace(/^# +/, ''));
      return `rest=$(grep -vFx ${text} ${file} || :); echo "$rest" >${file}`;
    }
    if ([heading, ...lines].every((line) => line.startsWith('#'))) return [];
    throw new Error(`setup does not say where this goes:\n${part}`);
  });
  return steps.join('\n');
}
