// A SPANK plugin that does to a task what pyxis does: in task_init, as the user, it enters a user
// namespace and changes the task's root. LAB_IMAGE names the image; without it, nothing happens.
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <slurm/spank.h>
#include <unistd.h>

SPANK_PLUGIN(container, 1)

int slurm_spank_task_init(spank_t spank, int count, char **arguments) {
  (void)count, (void)arguments;
  char image[PATH_MAX];
  if (spank_getenv(spank, "LAB_IMAGE", image, sizeof image) != ESPANK_SUCCESS) return 0;
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && chroot(image) == 0 && chdir("/") == 0) return 0;
  slurm_error("container: cannot enter %s: %m", image);
  return -1;
}
