"""Each program repeats one step for RUN_SECONDS, and prints the step's result and its rate."""
import os
import time

SECONDS = float(os.environ.get("RUN_SECONDS", 3))


def repeat(step):
    start, steps = time.monotonic(), 0
    while steps == 0 or time.monotonic() - start < SECONDS:
        result = step()
        steps += 1
    return result, steps / (time.monotonic() - start)


def report(outcomes):
    print("result:", *{result for result, _ in outcomes})
    print("rate:", sum(rate for _, rate in outcomes))
