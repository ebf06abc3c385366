"""Ranks that meet after each piece of work."""
import time

import numpy
from mpi4py import MPI
from timed import SECONDS, report

world = MPI.COMM_WORLD
share = numpy.ones(240_000 // world.size)
start, steps = time.monotonic(), 0
while world.bcast(steps == 0 or time.monotonic() - start < SECONDS):
    result = world.allreduce(round(numpy.sqrt(share).sum()))
    steps += 1
if world.rank == 0:
    report([(result, steps / (time.monotonic() - start))])
