// Stands for a user's program: OpenMP threads share each step of a fixed amount of work, and meet
// at its end. Prints how many steps it does in a second. Usage: solver SECONDS
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 240, ROW_LENGTH = 200000 };

int main(int argc, char **argv) {
  const double start = omp_get_wtime(), seconds = argc > 1 ? atof(argv[1]) : 1;
  double total = 0;
  int steps = 0;
  for (; omp_get_wtime() - start < seconds; steps++) {
#pragma omp parallel for reduction(+ : total)
    for (int row = 0; row < ROWS; row++) {
      for (int column = 1; column <= ROW_LENGTH; column++) total += 1.0 / (row + column);
    }
  }
  printf("%.1f steps a second\n", steps / (omp_get_wtime() - start));
  return total < 0;
}
