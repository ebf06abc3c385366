// Which of NVIDIA's device files some processes have open. This wakes no GPU.
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

#include "probe.h"

// A GPU's file is /dev/nvidiaN, where N is below 255.
enum { MAX_MINORS = 255 };

static int minor_of(const char *path) {
  const char *digits = strstr(path, "/dev/nvidia");
  if (!digits || !*(digits += strlen("/dev/nvidia"))) return -1;
  int minor = 0;
  for (; *digits >= '0' && *digits <= '9' && minor < MAX_MINORS; digits++) {
    minor = 10 * minor + *digits - '0';
  }
  return *digits == '\0' && minor < MAX_MINORS ? minor : -1;
}

// False where the process is closed to us. One that has ended has no files.
static bool mark_open(const char *pid, bool *is_open) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "/proc/%s/fd", pid);
  DIR *folder = opendir(path);
  if (!folder) return errno == ENOENT || errno == ESRCH;
  bool is_readable = true;
  for (const struct dirent *entry; is_readable && (entry = readdir(folder));) {
    const ssize_t length = readlinkat(dirfd(folder), entry->d_name, path, sizeof path - 1);
    is_readable = length >= 0 || errno != EACCES;
    path[length < 0 ? 0 : length] = '\0';
    const int minor = minor_of(path);
    if (minor >= 0) is_open[minor] = true;
  }
  closedir(folder);
  return is_readable;
}

void report_open_files(char **pids) {
  bool is_open[MAX_MINORS] = {false};
  int unread = 0;
  for (; *pids; pids++) unread += !mark_open(*pids, is_open);
  json_number("unread", unread);
  json_open("minors", '[');
  for (int minor = 0; minor < MAX_MINORS; minor++) {
    if (is_open[minor]) json_number(NULL, minor);
  }
  json_close(']');
}
