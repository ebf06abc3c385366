/** How a process was started. All of it is the user's text, cut short. */
export interface Command {
  /** As the kernel names it, in at most 15 characters. */
  readonly name: string;
  /** The first is the program itself. */
  readonly arguments: readonly string[];
}

/** What was seen of one process. It is the evidence from which causes are named. */
export interface Program extends Command {
  /** The files of the runtimes that it has mapped, such as `libgomp.so.1`. */
  readonly libraries: readonly string[];
  readonly threads: number;
  /** Each name once. */
  readonly threadNames: readonly string[];
  /** Those that it started with, and that bear on its threads or tell of its job's request. */
  readonly variables: Readonly<Partial<Record<string, string>>>;
  readonly parent: Parent | undefined;
}

/**
 * Its arguments and libraries are empty where it is another user's. Its libraries are read only
 * for a child that has a pinning variable.
 */
export interface Parent extends Command, Pick<Program, 'libraries'> {
  readonly pid: number;
}
