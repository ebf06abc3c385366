#pragma once

// Lets an addon that was built on a new system load on RHEL 8 (glibc 2.28, GCC 8's libstdc++).
// Included by addon.cc alone.

#include <new>

// GCC 11's allocator calls this, which older libraries lack.
#if defined(_GLIBCXX_RELEASE) && _GLIBCXX_RELEASE >= 11
namespace std {
void __throw_bad_array_new_length() { throw bad_array_new_length(); }
}  // namespace std
#endif
