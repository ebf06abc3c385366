"""Trains a small network alone, under torchrun, or with mp.spawn."""
import argparse
import os

import torch
import torch.distributed as dist
from timed import repeat, report

parser = argparse.ArgumentParser()
parser.add_argument("--loaders", type=int, default=0)
parser.add_argument("--spawn", type=int)
parser.add_argument("--python", default="", help="a line of the program's own")
options = parser.parse_args()


def train(rank, ranks):
    exec(options.python)
    if ranks > 1:
        dist.init_process_group("gloo", f"file://{os.getcwd()}/ranks", rank=rank, world_size=ranks)
    layers = [torch.nn.Linear(256, 256), torch.nn.ReLU()] * 6
    model = torch.nn.Sequential(*layers)
    data = torch.utils.data.TensorDataset(torch.ones(1, 256, 256).expand(100_000, 256, 256))
    batches = iter(torch.utils.data.DataLoader(data, num_workers=options.loaders))

    def step():
        (batch,) = next(batches)
        model(batch).sum().backward()
        return int(batch.sum())

    outcomes = [repeat(step)] * ranks
    if ranks > 1:
        dist.all_gather_object(outcomes, outcomes[0])
        dist.destroy_process_group()
    if rank == 0:
        report(outcomes)


if __name__ == "__main__":
    if options.spawn:
        torch.multiprocessing.spawn(train, (options.spawn,), options.spawn)
    else:
        train(int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1)))
