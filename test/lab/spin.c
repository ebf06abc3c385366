// Keeps every OpenMP thread busy, after touching argv[1] MiB. With -DWITH_MPI it is an MPI rank.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef WITH_MPI
#include <mpi.h>
#endif

char *memory;

int main(int argc, char **argv) {
#ifdef WITH_MPI
  MPI_Init(&argc, &argv);
  MPI_Barrier(MPI_COMM_WORLD);
#endif
  const size_t bytes = argc > 1 ? strtoul(argv[1], NULL, 10) << 20 : 1;
  memory = memset(malloc(bytes), 1, bytes);
  puts("spinning");
  fflush(stdout);
#pragma omp parallel
  for (volatile int forever = 1; forever;) continue;
}
