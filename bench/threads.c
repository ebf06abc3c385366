// Sleeps in COUNT threads until its input ends. Usage: threads COUNT
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *sleep_forever(void *unused) {
  for (;;) pause();
  return unused;
}

int main(int argc, char **argv) {
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 1 << 16);
  for (int count = argc > 1 ? atoi(argv[1]) : 1; count > 1; count--) {
    pthread_t thread;
    if (pthread_create(&thread, &small, sleep_forever, NULL) != 0) return 1;
  }
  puts("ready");
  fflush(stdout);
  while (getchar() != EOF) continue;
}
