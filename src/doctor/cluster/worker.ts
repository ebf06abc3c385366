import { fork, type ChildProcess } from 'node:child_process';
import { messageOf } from '../../base/problem.ts';

/** A capture that needs more ends its worker, and not the machine's memory. */
const HEAP_MIB = 256;
const START_TIMEOUT_S = 60;

/** What a worker sends for each message that it gets. */
type Reply<Answer> = { readonly answer: Answer } | { readonly error: string };

/**
 * A process that answers one question at a time, and is replaced when it dies or is late. A thread
 * would not do: one that is stuck on a file server cannot be ended, and keeps its process alive.
 */
export class Worker<SetUp, Question, Answer> {
  #child: ChildProcess | undefined;

  constructor(
    private readonly program: string,
    private readonly setUp: SetUp,
    private readonly timeoutSeconds: number,
  ) {}

  /** Rejects only if no process can be started, which is no fault of the question. */
  async ask(question: Question): Promise<Reply<Answer>> {
    return this.#exchange(this.#child ?? (await this.#start()), question, this.timeoutSeconds);
  }

  /** A process that is stuck in the kernel may not die at once; we do not wait for it. */
  stop(): void {
    const child = this.#child;
    this.#child = undefined;
    child?.kill('SIGKILL');
    if (child?.connected) child.disconnect();
    child?.unref();
  }

  async #start(): Promise<ChildProcess> {
    const child = fork(this.program, {
      execArgv: [`--max-old-space-size=${HEAP_MIB}`],
      serialization: 'advanced',
      stdio: ['ignore', 'ignore', 'ignore', 'ipc'],
    });
    this.#child = child;
    const forget = () => {
      if (this.#child === child) this.stop();
    };
    child.on('error', forget).on('exit', forget);
    const reply = await this.#exchange(child, this.setUp, START_TIMEOUT_S);
    if ('error' in reply) throw new Error(`cannot start a worker: ${reply.error}`);
    return child;
  }

  #exchange(child: ChildProcess, message: unknown, seconds: number): Promise<Reply<Answer>> {
    return new Promise((resolve) => {
      const finish = (reply: Reply<Answer>) => {
        clearTimeout(deadline);
        child.off('message', finish).off('exit', died).off('error', fail);
        resolve(reply);
      };
      const fail = (cause: unknown) => {
        finish({ error: messageOf(cause) });
        this.stop();
      };
      const died = () => {
        fail(`the process that read it died, or needed more than ${HEAP_MIB} MiB`);
      };
      const deadline = setTimeout(fail, seconds * 1000, `it was not read within ${seconds} s`);
      child.on('message', finish).on('exit', died).on('error', fail).send({ message });
    });
  }
}

type Answerer = (question: never) => Promise<unknown>;

/** The other end. The first message sets the worker up, and each later one is a question. */
export function serve(start: (setUp: never) => Promise<Answerer>): void {
  let answer: Answerer | undefined;
  const handle = async (message: never) => {
    if (answer) return answer(message);
    answer = await start(message);
    return undefined;
  };
  process.on('message', ({ message }: { message: never }) => {
    handle(message).then(
      (result) => process.send?.({ answer: result }),
      (error: unknown) => process.send?.({ error: messageOf(error) }),
    );
  });
}
