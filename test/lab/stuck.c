// Ends up in state D with its memory lock wanted, once the file system of argv[1] is frozen.
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static void *map_more(void *unused) {
  sleep(1);
  mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return unused;
}

int main(int argc, char **argv) {
  const int fd = argc > 1 ? open(argv[1], O_RDWR | O_CREAT, 0600) : -1;
  if (fd < 0 || ftruncate(fd, 4096) != 0) return 1;
  char *page = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, fd, 0);
  puts("spinning");
  fflush(stdout);
  while (access("/tmp/frozen", F_OK) != 0) usleep(100000);
  pthread_t thread;
  pthread_create(&thread, NULL, map_more, NULL);
  page[0] = 1;
  return pause();
}
