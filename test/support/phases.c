// Acts out the phases of drawn-phases.js, on the CPUs that it may use.
//   phases job PID_FILE KIND:SECONDS...
//   phases outside PID_FILE KIND:SECONDS...   crowds and suspends that job, and prints its CPU time
#define _GNU_SOURCE
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static cpu_set_t cpus;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

// On the job's CPU with this index.
static void spin(int index, double until) {
  if (fork() != 0) return;
  cpu_set_t own;
  CPU_ZERO(&own);
  for (int cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++) {
    if (CPU_ISSET(cpu, &cpus) && seen++ == index % CPU_COUNT(&cpus)) CPU_SET(cpu, &own);
  }
  sched_setaffinity(0, sizeof own, &own);
  while (now() < until) continue;
  _exit(0);
}

static void work(const char *kind, double until) {
  const int all = CPU_COUNT(&cpus);
  if (!strcmp(kind, "serial") || !strcmp(kind, "piled")) spin(0, until);
  if (!strcmp(kind, "piled")) spin(0, until);
  const int each =
      !strcmp(kind, "oversubscribed") ? 3 : !strcmp(kind, "busy") || !strcmp(kind, "crowded");
  for (int index = 0; index < each * all; index++) spin(index, until);
}

int main(int count, char **words) {
  const int is_job = !strcmp(words[1], "job");
  int job = getpid();
  double until = now();
  FILE *file;
  if (is_job) {
    file = fopen(words[2], "w");
    fprintf(file, "%d %f\n", job, until);
    fclose(file);
  }
  for (int found = is_job ? 2 : 0; found != 2; usleep(10000)) {
    if (!(file = fopen(words[2], "r"))) continue;
    found = fscanf(file, "%d %lf", &job, &until);
    fclose(file);
  }
  sched_getaffinity(job, sizeof cpus, &cpus);
  for (int index = 3; index < count; index++) {
    const char *kind = strtok(words[index], ":");
    until += atof(strtok(NULL, ""));
    const int suspends = !is_job && !strcmp(kind, "suspended");
    if (is_job) work(kind, until);
    if (!is_job && !strcmp(kind, "crowded")) spin(0, until);
    if (suspends) kill(job, SIGSTOP);
    for (double left; (left = until - now()) > 0;) usleep(left * 1e6);
    if (suspends) kill(job, SIGCONT);
    while (wait(NULL) > 0) continue;
  }
  struct rusage used;
  getrusage(RUSAGE_CHILDREN, &used);
  const struct timeval user = used.ru_utime, system = used.ru_stime;
  if (!is_job) printf("%f\n", user.tv_sec + system.tv_sec + (user.tv_usec + system.tv_usec) / 1e6);
}
