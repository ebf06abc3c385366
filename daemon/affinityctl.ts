#!/usr/bin/env node
import { main } from '../src/cli/main.ts';
import { buildProgram } from '../src/cli/program.ts';

void main(buildProgram());
