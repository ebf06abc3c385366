// For a second, the youngest thread keeps starting another, which inherits its mask.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *breed(void *generation) {
  pthread_t child;
  usleep(2000);
  if ((long)generation < 500) {
    pthread_create(&child, NULL, breed, (char *)generation + 1);
  } else {
    fputs("done\n", stderr);
  }
  for (;;) pause();
}

int main(void) { breed(NULL); }
