#!/usr/bin/env node
import { resolve } from 'node:path';
import { Command } from 'commander';
import { serve } from '../src/api/server.ts';
import { main } from '../src/cli/main.ts';
import { loadConfig } from '../src/node/config-file.ts';
import { DEFAULT_CONFIG } from '../src/paths.ts';
import { VERSION } from '../src/version.ts';

const program = new Command('affinityd')
  .description("Binds Slurm's tasks to CPUs and keeps them there.")
  .version(VERSION)
  .option('--config <file>', `the TOML settings (default: ${DEFAULT_CONFIG}, if it exists)`)
  .option('--socket <path>', 'the Unix socket to listen on')
  .option('--listen <host:port>', 'also serve reads over TCP; a bare port means loopback')
  .option('--state-dir <dir>', 'where to keep what must survive a restart')
  .exitOverride()
  .action(
    async (options: { config?: string; socket?: string; stateDir?: string; listen?: string }) => {
      const config = await loadConfig(options.config);
      await serve({
        ...config,
        socket: resolve(options.socket ?? config.socket),
        state_dir: resolve(options.stateDir ?? config.state_dir),
        http: { ...config.http, listen: options.listen ?? config.http.listen },
      });
    },
  );

// Exits without waiting for a child that is stuck in the kernel.
void main(program).then(() => process.exit());
