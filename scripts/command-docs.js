// The man page and the bash completion of affinityctl, from its own definition of its commands.
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { compileFunction } from 'node:vm';
import { buildSync } from 'esbuild';

function loadProgram() {
  const [{ text }] = buildSync({
    entryPoints: [join(import.meta.dirname, '../src/cli/program.ts')],
    bundle: true,
    external: ['commander', './commands/*'],
    format: 'cjs',
    platform: 'node',
    write: false,
  }).outputFiles;
  const module = {};
  compileFunction(text, ['module', 'require'])(module, createRequire(import.meta.url));
  return module.exports.buildProgram();
}

const roff = (text) => `\\&${text.replaceAll('\\', '\\e').replaceAll('-', '\\-')}`;
const entry = (term, text) => ['.TP', `\\fB${roff(term)}\\fR`, roff(text)];

function manPage(program) {
  const help = program.createHelp();
  const commands = program.commands.flatMap((command) => [
    `.SS ${roff(`${command.name()} ${command.usage()}`)}`,
    roff(command.description()),
    ...command.registeredArguments.flatMap((argument) =>
      entry(argument.name(), argument.description),
    ),
    ...command.options.flatMap((option) => entry(option.flags, help.optionDescription(option))),
  ]);
  return `.TH AFFINITYCTL 1
.SH NAME
affinityctl \\- show, plan and check where tasks run on a Slurm node
.SH SYNOPSIS
\\fBaffinityctl\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR...]
.SH COMMANDS
${commands.join('\n')}
.SH ENVIRONMENT
\\fBAFFINITY_SOCKET\\fR, \\fBAFFINITY_TIMEOUT\\fR, \\fBNO_COLOR\\fR, \\fBCOLUMNS\\fR
.SH EXIT STATUS
0: fine. 1: refused, or findings of severity error. 2: bad usage or unreadable input.
.SH SEE ALSO
\\fBaffinityd\\fR(8), \\fBaffinity\\-hook\\fR(8), and the manual in /usr/share/doc/affinityd
`;
}

function completion({ commands }) {
  const options = commands.map(
    (command) =>
      `    ${command.name()}) words='${command.options.map(({ long }) => long).join(' ')}' ;;`,
  );
  const choices = new Set(
    commands
      .flatMap((command) => command.options.filter((option) => option.argChoices))
      .map(({ long, argChoices }) => `    ${long}) words='${argChoices.join(' ')}' ;;`),
  );
  return `_affinityctl() {
  local word=\${COMP_WORDS[COMP_CWORD]} words=
  if ((COMP_CWORD == 1)); then
    words='${commands.map((command) => command.name()).join(' ')}'
  elif [[ $word == -* ]]; then case \${COMP_WORDS[1]} in
${options.join('\n')}
  esac else case \${COMP_WORDS[COMP_CWORD - 1]} in
${[...choices].join('\n')}
  esac fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _affinityctl affinityctl
`;
}

export function commandDocs() {
  const program = loadProgram();
  return { manPage: manPage(program), completion: completion(program) };
}
