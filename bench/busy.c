// Watches a process from outside. For each millisecond of the wall clock in which it ran, prints
// that millisecond and the nanoseconds of CPU time. Usage: busy PID SECONDS
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long nanoseconds(clockid_t clock) {
  struct timespec time;
  if (clock_gettime(clock, &time) != 0) err(1, "clock_gettime");
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int main(int argc, char **argv) {
  clockid_t clock;
  if (argc != 3 || clock_getcpuclockid(atoi(argv[1]), &clock) != 0) errx(2, "busy PID SECONDS");
  const long long first = nanoseconds(CLOCK_REALTIME) / 1000000;
  long long counted = nanoseconds(clock);
  for (long long ms = first; ms < first + 1000LL * atoi(argv[2]); ms++) {
    const struct timespec end = {(ms + 1) / 1000, (ms + 1) % 1000 * 1000000};
    clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL);
    const long long total = nanoseconds(clock);
    if (total > counted) printf("%lld %lld\n", ms, total - counted);
    counted = total;
  }
}
