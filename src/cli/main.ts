import { CommanderError, type Command } from 'commander';
import { messageOf, Problem, PROBLEMS } from '../base/problem.ts';
import { printable } from '../base/text.ts';

const BAD_USAGE = 2;

/** Runs a command line, turning every failure into a message and the documented exit code. */
export async function main(program: Command): Promise<void> {
  process.stdout.on('error', () => process.exit());
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) {
      process.exitCode = error.exitCode === 0 ? 0 : BAD_USAGE;
      return;
    }
    const { code, message } =
      error instanceof Problem ? error : new Problem('internal', messageOf(error));
    console.error(`${program.name()}: ${message.split('\n').map(printable).join('\n')}`);
    if (program.opts().json) console.log(JSON.stringify({ code, detail: message }));
    process.exitCode = PROBLEMS[code].exitCode;
  }
}
