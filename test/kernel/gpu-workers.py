"""Starts two workers as real launchers do. Each "opens a GPU" by printing its pid and number.

Usage: gpu-workers.py spawn|elastic|ray|lightning
"""
import os
import subprocess
import sys
import time


def work(gpu):
    helper = subprocess.Popen(["sleep", "600"])
    os.write(1, f"worker {gpu} {os.getpid()} {helper.pid}\n".encode())
    time.sleep(600)


def work_by_variable():
    import multiprocessing

    # As a data loader does. These helpers are the first to show LOCAL_RANK in /proc.
    multiprocessing.get_context("spawn").Process(target=time.sleep, args=(600,)).start()
    work(int(os.environ["LOCAL_RANK"]))


def spawn():
    import torch.multiprocessing as mp

    mp.spawn(work, nprocs=2)


def elastic():
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=2,
        run_id="test",
        rdzv_backend="c10d",
        rdzv_endpoint="127.0.0.1:0",
        local_addr="127.0.0.1",
    )
    elastic_launch(config, work_by_variable)()


def ray():
    import ray

    @ray.remote(num_cpus=0)
    class Actor:
        def start(self):
            return os.getpid(), subprocess.Popen(["sleep", "600"]).pid

    ray.init(
        num_cpus=1,
        include_dashboard=False,
        object_store_memory=80_000_000,
        _node_ip_address="127.0.0.1",
        _temp_dir=os.getcwd(),
    )
    actors = [Actor.remote() for _ in range(2)]
    for gpu, (pid, helper) in enumerate(ray.get([actor.start.remote() for actor in actors])):
        print("worker", gpu, pid, helper, flush=True)
    time.sleep(600)


def lightning():
    import pytorch_lightning as pl
    import torch

    class Model(pl.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

        def training_step(self, batch):
            work(self.local_rank)

    trainer = pl.Trainer(
        accelerator="cpu", devices=2, strategy="ddp", logger=False, enable_progress_bar=False
    )
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.zeros(4, 1)))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
