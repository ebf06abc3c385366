#pragma once

// Lets an addon that was built on a new system load on RHEL 8 (glibc 2.28, GCC 8's libstdc++).
// Included by nvml.cc alone.

#include <new>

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
#endif

// GCC 11's allocator calls this, which older libraries lack.
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 11
namespace std {
void __throw_bad_array_new_length() { throw bad_array_new_length(); }
}  // namespace std
#endif
