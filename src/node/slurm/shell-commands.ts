/** Splits a shell script into its simple commands. Nothing is run or expanded. */

/** Scripts that carry their data after an `exit` can be huge, and their commands come first. */
const MAX_CHARACTERS = 2 ** 18;
const QUOTED = String.raw`'[^']*'|"(?:\\.|[^"\\])*"`;
const WORD = String.raw`(?:\\[^\n]|${QUOTED}|${'`[^`]*`'}|\$\([^()]*\)|[^\s;&|()'"${'`'}\\])+`;
const TOKEN = new RegExp(String.raw`(\\\n|[^\S\n]+|#[^\n]*)|([\n;&|()])|(${WORD})`, 'sy');
const OPENERS = ['if', 'case', '{'];
const CLOSERS = ['fi', 'esac', '}'];
/** A command may follow these on the same line. */
const LEADS = ['then', 'else', 'elif', 'do', 'while', 'until', '!', 'time', 'exec'];

export interface ShellCommand {
  readonly line: number;
  /** Without their quotes. A `$` stays as it is. */
  readonly words: readonly string[];
  /** Whether it stands in a branch or a function, and so may never run. */
  readonly isConditional: boolean;
}

/** It stops at a quote that is never closed. */
export function shellCommands(script: string): ShellCommand[] {
  const text = withoutDocuments(script.slice(0, MAX_CHARACTERS));
  const commands: ShellCommand[] = [];
  let [line, depth] = [1, 0];
  let words: string[] | undefined;
  TOKEN.lastIndex = 0;
  for (let token = TOKEN.exec(text); token; token = TOKEN.exec(text)) {
    const [all, , separator, word] = token;
    if (separator !== undefined) words = undefined;
    else if (word === '{' && words?.[0] === 'function') [words, depth] = [undefined, depth + 1];
    else if (word !== undefined && words) words.push(unquoted(word));
    else if (word !== undefined && !LEADS.includes(word)) {
      if (OPENERS.includes(word)) depth++;
      else if (CLOSERS.includes(word)) depth = Math.max(depth - 1, 0);
      else commands.push({ line, words: (words = [unquoted(word)]), isConditional: depth > 0 });
    }
    line += all.split('\n').length - 1;
  }
  return commands;
}

function unquoted(word: string): string {
  return word.replace(/\\(.)|'([^']*)'|"((?:\\.|[^"\\])*)"/gs, '$1$2$3');
}

/** Blanks the text of here-documents, and keeps the numbers of the lines. */
function withoutDocuments(script: string): string {
  let end: string | undefined;
  const lines = script.split('\n').map((line) => {
    if (end === undefined) {
      end = /^[^#]*?(?<!<)<<-?\s*\\?["']?([a-z_]\w*)/i.exec(line)?.[1];
      return line;
    }
    if (line.trim() === end) end = undefined;
    return '';
  });
  return lines.join('\n');
}
