"""clusters.py pool|joblib WORKERS: scikit-learn's k-means in each worker."""
import multiprocessing
import sys

import joblib
import numpy
from sklearn.cluster import KMeans
from timed import repeat, report


def work(_):
    centres = numpy.arange(4.0).repeat(8).reshape(4, 8) * 100
    points = numpy.concatenate([centres - 1, centres + 1] * 4000)
    return repeat(lambda: round(KMeans(4, init=centres + 9).fit(points).inertia_))


if __name__ == "__main__":
    workers = int(sys.argv[2])
    if sys.argv[1] == "joblib":
        report(joblib.Parallel(workers)(joblib.delayed(work)(i) for i in range(workers)))
    else:
        with multiprocessing.Pool(workers) as pool:
            report(pool.map(work, range(workers), 1))
