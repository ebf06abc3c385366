import { MAX_FILE_BYTES } from '../../base/files.ts';
import { KFD_NODES } from '../devices/kfd.ts';
import { MIG_MINORS, NVIDIA_GPUS } from '../devices/nvidia-proc.ts';
import { PCI_DEVICES } from '../devices/pcie-tree.ts';
import { addon } from '../linux/addon.ts';
import { MemorySysroot, PrefetchedSysroot, type Sysroot } from '../linux/sysroot.ts';
import { expand } from './capture.ts';

/** A driver writes each of these when it is read, and a stuck one never finishes. */
const DRIVER_FILES = [
  `${NVIDIA_GPUS}/*/information`,
  MIG_MINORS,
  `${KFD_NODES}/*/properties`,
  `${KFD_NODES}/*/io_links/*/properties`,
  `${PCI_DEVICES}/*/net/*/operstate`,
  `${PCI_DEVICES}/*/infiniband/*/ports/*/state|link_layer`,
];

/** Reads the drivers' files off the event loop, so that the devices can then be read on it. */
export async function withDriverFiles(sys: Sysroot): Promise<Sysroot> {
  if (sys instanceof MemorySysroot) return sys;
  const paths = DRIVER_FILES.flatMap((pattern) => expand(sys, pattern));
  const files = paths.map((path) => sys.pathOf(path));
  const texts = await addon().readFiles(files, MAX_FILE_BYTES);
  return new PrefetchedSysroot(sys, new Map(paths.map((path, index) => [path, texts[index]])));
}
