// The child of src/devices/nvml.ts.
import { writeFileSync } from 'node:fs';
import { addon } from '../src/linux/addon.ts';

const ANSWER_FD = 3;

writeFileSync(ANSWER_FD, JSON.stringify(addon().queryNvml(process.argv[2] ?? '')));
