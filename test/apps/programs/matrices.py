"""matrices.py WORKERS [pinned]: NumPy in a Pool."""
import multiprocessing
import os
import sys

import numpy
from timed import repeat, report


def work(_):
    matrix = numpy.ones((300, 300)) + 300 * numpy.eye(300)
    return repeat(lambda: round(numpy.linalg.solve(matrix, matrix @ matrix).sum()))


if __name__ == "__main__":
    workers = eval(sys.argv[1])
    if "pinned" in sys.argv:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    if workers == 0:
        report([work(0)])
    else:
        with multiprocessing.Pool(workers) as pool:
            report(pool.map(work, range(workers), 1))
