// The child of src/node/devices/nvml.ts.
import { writeFileSync } from 'node:fs';
import { addon } from '../src/node/linux/addon.ts';

const ANSWER_FD = 3;

writeFileSync(ANSWER_FD, JSON.stringify(addon().queryNvml(process.argv[2] ?? '')));
