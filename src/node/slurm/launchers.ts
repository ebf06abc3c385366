const LAUNCHERS = /^(mpirun|mpiexec|orterun|prterun|orted|prted|hydra_|pmi_proxy)/;

/** Whether a process of this name starts MPI's ranks. */
export function isLauncher(processName: string): boolean {
  return LAUNCHERS.test(processName);
}
