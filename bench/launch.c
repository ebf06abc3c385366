// Plays slurmstepd: starts COUNT tasks in their cgroups, lets all go at once, and has each run
// COMMAND as its child. Prints for each round: nanoseconds from the first start to the last end,
// the commands' CPU nanoseconds, and how many tasks ended up on one CPU.
// Usage: launch ROUNDS COUNT UID CGROUP_PREFIX|- COMMAND...     "%p" stands for the task's pid.
// Before each round, RESET_CPUS is written to RESET_FILE, if both are set.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

struct result {
  long long start, end, cpu;
  int bound;
};

static long long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static struct result run(char **command) {
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  struct result result = {.start = now()};
  struct rusage usage;
  pid_t child;
  int status;
  if (posix_spawn(&child, command[0], &quiet, NULL, command, environ) != 0)
    err(1, "%s", command[0]);
  if (wait4(child, &status, 0, &usage) < 0 || status != 0) errx(1, "%s failed", command[0]);
  result.end = now();
  result.cpu = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
               (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
  cpu_set_t mask;
  result.bound = sched_getaffinity(0, sizeof mask, &mask) == 0 && CPU_COUNT(&mask) == 1;
  return result;
}

static void task(int index, char **argv, int gate, int results) {
  char pid[16], id[16], path[4096], byte;
  snprintf(pid, sizeof pid, "%d", getpid());
  snprintf(id, sizeof id, "%d", index);
  setenv("SLURM_TASK_PID", pid, 1);
  setenv("SLURM_LOCALID", id, 1);
  for (char **word = argv + 5; *word; word++) {
    if (strcmp(*word, "%p") == 0) *word = pid;
  }
  if (strcmp(argv[4], "-") != 0) {
    snprintf(path, sizeof path, "%s%d/cgroup.procs", argv[4], index);
    if (write(open(path, O_WRONLY | O_CLOEXEC), pid, strlen(pid)) < 0) err(1, "%s", path);
  }
  if (setuid(atoi(argv[3])) != 0) err(1, "setuid");
  if (write(results, "", 1) < 0 || read(gate, &byte, 1) < 0) err(1, "gate");
  const struct result result = run(argv + 5);
  _exit(write(results, &result, sizeof result) < 0);
}

static void one_round(int count, char **argv) {
  const char *cpuset = getenv("RESET_FILE"), *cpus = getenv("RESET_CPUS");
  if (cpuset && cpus) {
    const int fd = open(cpuset, O_WRONLY);
    if (write(fd, cpus, strlen(cpus)) < 0 || close(fd) != 0) err(1, "%s", cpuset);
  }
  int gate[2], results[2];
  if (pipe2(gate, O_CLOEXEC) != 0 || pipe2(results, O_CLOEXEC) != 0) err(1, "pipe");
  for (int index = 0; index < count; index++) {
    if (fork() != 0) continue;
    close(gate[1]);
    task(index, argv, gate[0], results[1]);
  }
  close(results[1]);
  char byte;
  for (int ready = 0; ready < count && read(results[0], &byte, 1) == 1;) ready++;
  close(gate[1]);

  struct result all = {0}, one;
  int finished = 0;
  for (; read(results[0], &one, sizeof one) == sizeof one; finished++) {
    if (!all.start || one.start < all.start) all.start = one.start;
    if (one.end > all.end) all.end = one.end;
    all.cpu += one.cpu;
    all.bound += one.bound;
  }
  while (wait(NULL) > 0) continue;
  if (finished < count) errx(1, "only %d tasks finished", finished);
  close(gate[0]);
  close(results[0]);
  dprintf(STDOUT_FILENO, "%lld %lld %d\n", all.end - all.start, all.cpu, all.bound);
}

int main(int argc, char **argv) {
  if (argc < 6) errx(2, "see the top of launch.c");
  for (int rounds = atoi(argv[1]); rounds > 0; rounds--) one_round(atoi(argv[2]), argv);
}
