// The least that a fence takes. Usage: fence CPUSET_FILE EFFECTIVE_FILE CPU PID
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc != 5) return 2;
  char granted[256];
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(atoi(argv[3]), &mask);
  return write(open(argv[1], O_WRONLY), argv[3], strlen(argv[3])) < 0 ||
         read(open(argv[2], O_RDONLY), granted, sizeof granted) < 0 ||
         sched_setaffinity(atoi(argv[4]), sizeof mask, &mask) != 0 ||
         sched_getaffinity(atoi(argv[4]), sizeof mask, &mask) != 0;
}
