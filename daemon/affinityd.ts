#!/usr/bin/env node
import { resolve } from 'node:path';
import { Command } from 'commander';
import { serve } from '../src/serve/server.ts';
import { tcpAccess } from '../src/serve/api/tcp-access.ts';
import { requireSocketPath } from '../src/serve/api/unix-socket.ts';
import { main } from '../src/cli/main.ts';
import type { Config } from '../src/settings/config.ts';
import { SYSTEM_CLOCK } from '../src/base/clock.ts';
import { discoverHardware } from '../src/node/linux/hardware.ts';
import { WatchedFiles } from '../src/node/linux/watched-files.ts';
import { loadConfig, readLayers } from '../src/settings/config-file.ts';
import { doubtsAbout } from '../src/settings/doubts.ts';
import { describeLayers } from '../src/settings/layers.ts';
import { DEFAULT_CONFIG } from '../src/base/paths.ts';
import { printable } from '../src/base/text.ts';
import { VERSION } from '../src/base/version.ts';

interface Options {
  readonly config?: string;
  readonly socket?: string;
  readonly stateDir?: string;
  readonly listen?: string;
  readonly checkConfig?: boolean;
}

const program = new Command('affinityd')
  .description("Binds Slurm's tasks to CPUs and keeps them there.")
  .version(VERSION)
  .option('--config <file>', `the TOML settings (default: ${DEFAULT_CONFIG}, if it exists)`)
  .option('--socket <path>', 'the Unix socket to listen on')
  .option('--listen <host:port>', 'also serve reads over TCP; a bare port means loopback')
  .option('--state-dir <dir>', 'where to keep what must survive a restart')
  .option('--check-config', 'check the settings, and start nothing')
  .exitOverride()
  .action(async (options: Options) => {
    const disk = new WatchedFiles(SYSTEM_CLOCK);
    const withOptions = (config: Config): Config => ({
      ...config,
      socket: resolve(options.socket ?? config.socket),
      state_dir: resolve(options.stateDir ?? config.state_dir),
      http: { ...config.http, listen: options.listen ?? config.http.listen },
    });
    const load = async () => withOptions(await loadConfig(options.config, disk));
    if (!options.checkConfig) return serve(load);
    const config = await load();
    // What else would keep the daemon from starting.
    requireSocketPath(config.socket);
    await tcpAccess(config.http);
    await discoverHardware(config.topology);
    const layers = await readLayers(options.config, disk);
    for (const line of describeLayers(layers)) console.log(line);
    for (const doubt of await doubtsAbout(layers, disk)) console.error(`warning: ${doubt}`);
    console.log(`${printable(options.config ?? DEFAULT_CONFIG)}: the settings are valid`);
  });

// Exits without waiting for a thread or a child that is stuck in the kernel.
void main(program).then(() => process.exit());
