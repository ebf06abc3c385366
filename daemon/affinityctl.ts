#!/usr/bin/env node
// Runs commands.ts from the code cache that the build made: without it, a command takes 30% longer
// (npm run bench -- start-up). V8 passes over a cache that another Node made.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { compileFunction } from 'node:vm';

const filename = join(dirname(import.meta.filename), 'commands.cjs');
const run = compileFunction(readFileSync(filename, 'utf8'), ['require', '__filename'], {
  filename,
  cachedData: readFileSync(`${filename}.cache`),
}) as (require: NodeJS.Require, filename: string) => void;
run(createRequire(filename), filename);
