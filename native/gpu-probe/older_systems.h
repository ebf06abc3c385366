// Lets a probe that was built on a new system run on RHEL 8 (glibc 2.28). It loads a library, so
// it cannot be static as the hook is. Included by main.c alone.
#pragma once

#include <features.h>

// glibc 2.34 gave these new version tags. The old ones are the same functions.
#if defined(__GLIBC__) && (defined(__x86_64__) || defined(__aarch64__))
#ifdef __x86_64__
#define FIRST_GLIBC "GLIBC_2.2.5"
#else
#define FIRST_GLIBC "GLIBC_2.17"
#endif
__asm__(".symver dlopen,dlopen@" FIRST_GLIBC);
__asm__(".symver dlsym,dlsym@" FIRST_GLIBC);
__asm__(".symver dlerror,dlerror@" FIRST_GLIBC);

// The C runtime's own start-up code makes this call, so only a function of that name can reroute
// it.
__asm__(".symver first_start_main,__libc_start_main@" FIRST_GLIBC);
int first_start_main(void *, int, char **, void *, void *, void *, void *);
int __libc_start_main(void *main, int argc, char **argv, void *init, void *fini, void *loader_fini,
                      void *stack) {
  return first_start_main(main, argc, argv, init, fini, loader_fini, stack);
}
#endif
