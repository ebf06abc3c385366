const TERMINAL_EVERY_MS = 100;
const LOG_EVERY_MS = 2000;

/** Counts on stderr: in place on a terminal, else as a line now and then. Quick work shows nothing. */
export function progressOf(noun: string): (done: number, total: number) => void {
  const { isTTY } = process.stderr;
  const everyMs = isTTY ? TERMINAL_EVERY_MS : LOG_EVERY_MS;
  let shownAt = performance.now();
  return (done, total) => {
    if (isTTY && done === total) process.stderr.write('\r\x1b[K');
    if (done === total || performance.now() - shownAt < everyMs) return;
    shownAt = performance.now();
    const text = `Read ${done} of ${total} ${noun}`;
    process.stderr.write(isTTY ? `\r${text}` : `${text}\n`);
  };
}
