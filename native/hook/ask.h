#pragma once

// For `affinityctl` on a login node, which starts us as a step of the job that it asks about: a
// second Node would take 50 MiB of that job's memory. `socket` may be NULL.
int ask_daemon(const char *method, const char *path, const char *socket);
