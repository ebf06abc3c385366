"""hashes.py HOW COUNT: work that needs no library, shared out in several ways."""
import hashlib
import sys
from concurrent.futures import ThreadPoolExecutor

from timed import repeat, report


def work(_):
    data = bytes(4_000_000)
    return repeat(lambda: len(hashlib.sha512(data).digest()))


def work_under_the_gil(_):
    return repeat(lambda: len({number % 64 for number in range(100_000)}))


def by_threads(count, task=work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(task, range(count)))


def by_gil(count):
    return by_threads(count, work_under_the_gil)


def by_dask(count):
    """Its workers are started by the job's script."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "scheduler_port": 8786, "dashboard_address": None}
    with LocalCluster(n_workers=0, **options) as cluster, Client(cluster) as client:
        client.wait_for_workers(count)
        outcomes = client.gather(client.map(work, range(sum(client.nthreads().values()))))
        client.shutdown()
        return outcomes


def by_ray(count):
    import ray

    ray.init(num_cpus=count, include_dashboard=False, object_store_memory=80_000_000)
    task = ray.remote(work)
    return ray.get([task.remote(i) for i in range(count)])


if __name__ == "__main__":
    report(globals()[f"by_{sys.argv[1]}"](int(sys.argv[2])))
