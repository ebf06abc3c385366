// Starts /bin/true COUNT times a second until it is killed. Usage: starts COUNT
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
  signal(SIGCHLD, SIG_IGN);
  for (const int count = argc > 1 ? atoi(argv[1]) : 1;; usleep(1000000 / count)) {
    if (fork() == 0) _exit(execl("/bin/true", "true", NULL));
  }
}
