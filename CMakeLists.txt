# Run through cmake-js by `npm run build`. binding.gyp builds the same sources without CMake.
cmake_minimum_required(VERSION 3.15)
project(affinityd C CXX)
include(CheckCSourceCompiles)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
# cmake-js sets CMAKE_CXX_FLAGS, which makes CMake pass over the builder's own.
string(APPEND CMAKE_CXX_FLAGS " $ENV{CXXFLAGS}")
add_compile_options(-Wall -Wextra -fstack-protector-strong)
add_compile_definitions(_GNU_SOURCE)

add_library(affinityd MODULE native/addon/addon.cc)
set_target_properties(affinityd PROPERTIES PREFIX "" SUFFIX ".node")
target_include_directories(affinityd SYSTEM PRIVATE ${CMAKE_JS_INC})
target_compile_definitions(affinityd PRIVATE NAPI_VERSION=8 NAPI_CPP_EXCEPTIONS)

add_library(client OBJECT
  native/hook/client.c native/hook/memory.c native/hook/reply.c native/hook/task.c
  native/hook/text.c)

# A static program starts faster, runs on any glibc, and ignores the user's LD_PRELOAD.
set(CMAKE_REQUIRED_LINK_OPTIONS -static)
check_c_source_compiles("int main(void) { return 0; }" HAVE_STATIC_LIBC)

add_executable(affinity-hook native/hook/main.c native/hook/ask.c native/hook/epilog.c native/hook/gate.c native/hook/self.c)
add_executable(affinity-rank native/hook/rank.c native/hook/self.c)
foreach(program affinity-hook affinity-rank)
  target_link_libraries(${program} PRIVATE client)
  if(HAVE_STATIC_LIBC)
    target_link_options(${program} PRIVATE -static)
  endif()
endforeach()

add_executable(affinity-gpu-probe
  native/gpu-probe/main.c native/gpu-probe/describe.c native/gpu-probe/files.c
  native/gpu-probe/json.c native/gpu-probe/use.c)
# Before glibc 2.34, dlopen is in a library of its own, which a newer linker would leave out.
target_link_libraries(affinity-gpu-probe PRIVATE -Wl,--no-as-needed -l:libdl.so.2)

# Only where Slurm's headers are. Sites build it against their own with native/spank/Makefile.
find_path(SLURM_INCLUDE slurm/spank.h)
if(SLURM_INCLUDE)
  add_library(affinity MODULE native/spank/plugin.c native/spank/spec_check.c)
  set_target_properties(affinity PROPERTIES PREFIX "")
  target_include_directories(affinity SYSTEM PRIVATE ${SLURM_INCLUDE})
  target_link_libraries(affinity PRIVATE client)
endif()
