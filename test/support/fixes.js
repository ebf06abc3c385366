// Does to Slurm's files what a finding's fix says, as an admin would.

/** Gives the files after the fix, and the commands in it. Each line of the files is one setting. */
export function applyFix(files, { file, line, fix }) {
  const lines = Object.fromEntries(
    Object.entries(files).map(([name, text]) => [
      name,
      text
        .trimEnd()
        .split('\n')
        .map((one) => [one]),
    ]),
  );
  const commands = [];
  const replacing = (name, number) => (lines[name][number - 1] = []);
  const adding = (name) => (lines[name] ??= [])[lines[name].push([]) - 1];
  let target;
  for (const text of fix.split('\n')) {
    const [, verb, name, number] = /^# (replace|add to) (\S+?):(\d*)(?: with:)?$/.exec(text) ?? [];
    if (verb) target = number ? replacing(name, number) : adding(name);
    else if (!/^(# )?\w+ *=/.test(text)) commands.push(...(text.startsWith('#') ? [] : [text]));
    else (target ??= line ? replacing(file, line) : adding(file)).push(text);
  }
  const texts = Object.entries(lines).map(([name, all]) => [name, `${all.flat().join('\n')}\n`]);
  return { files: Object.fromEntries(texts), commands };
}
