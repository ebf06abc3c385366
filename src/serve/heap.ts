import { setFlagsFromString } from 'node:v8';

/**
 * V8 sizes its heap to the machine and grows it under load, which on a compute node takes memory
 * from jobs. Our live data is small, so collecting sooner costs little.
 */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=20');
}
