import { printable } from '../../base/text.ts';

/** What the client has to do inside the task before the program starts. */
export interface Instructions {
  readonly export: Readonly<Record<string, string>>;
  readonly unset: string[];
  /** Lines for the user. */
  readonly messages: string[];
  /** NUMA nodes to bind the task's memory to. */
  readonly memory?: string | undefined;
  /** NUMA nodes to take its memory from for as long as they have any. */
  readonly preferredMemory?: string | undefined;
}

/**
 * The lines that the C client obeys (native/hook/reply.c). `export`, `unset` and `print` mean
 * what they mean in a TaskProlog's output.
 */
export function formatDirectives(instructions: Instructions): string {
  const { export: variables, unset, messages, memory, preferredMemory } = instructions;
  return linesOf([
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${value}`),
    ...unset.map((name) => `unset ${name}`),
    ...(memory === undefined ? [] : [`membind ${memory}`]),
    ...(preferredMemory === undefined ? [] : [`memprefer ${preferredMemory}`]),
    ...messages.map(print),
  ]);
}

/** Tells the client to show the refusal and fail the task. */
export function formatRefusal(lines: readonly string[]): string {
  return linesOf([...lines.map(print), 'fail']);
}

function print(message: string): string {
  return `print affinityd: ${message}`;
}

/** A line feed in a value must not start a directive. */
function linesOf(lines: readonly string[]): string {
  return lines.map((line) => `${printable(line)}\n`).join('');
}
