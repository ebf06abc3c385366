/** native/hook/client.h has the same default. */
export const DEFAULT_SOCKET = '/run/affinityd/api.sock';

export const DEFAULT_CONFIG = '/etc/affinityd/affinityd.toml';

export const INSTALLED_HOOK = '/usr/bin/affinity-hook';
