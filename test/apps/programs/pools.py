"""pools.py LIBRARY: one with a pool of threads of its own, which OMP_NUM_THREADS does not size."""
import sys

from timed import repeat, report


def with_numba():
    import numba

    @numba.njit(parallel=True)
    def multiples(limit):
        found = 0
        for number in numba.prange(limit):
            found += number % 7 == 0
        return found

    multiples(7)
    return lambda: multiples(70_000_000) // 100_000


def with_polars():
    import polars

    numbers = polars.DataFrame({"n": polars.int_range(2_000_000, eager=True).shuffle(1)})
    return lambda: numbers.sort("n")["n"][100]


if __name__ == "__main__":
    report([repeat(globals()[f"with_{sys.argv[1]}"]())])
