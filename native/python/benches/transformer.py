"""Trains a small transformer, and prints a line of JSON with the losses and the speed of each run.

    torchrun --nproc-per-node 2 transformer.py gloo:ddp webccl:ddp webccl:ddp-bf16 webccl:fsdp

Runs of one kind start from the same weights and see the same data.
"""

import argparse
import json
import statistics
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import webccl.torch

TOKENS, LENGTH, BATCH = 64, 16, 4
HOOKS = {"ddp-bf16": webccl.torch.bf16_hook, "ddp-int8": webccl.torch.int8_hook}


class Transformer(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(TOKENS, width)
        self.positions = nn.Embedding(LENGTH, width)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
            for _ in range(layers)
        )
        self.head = nn.Linear(width, TOKENS)

    def forward(self, tokens: Tensor) -> Tensor:
        state = self.tokens(tokens) + self.positions(torch.arange(LENGTH))
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH)
        for layer in self.layers:
            state = layer(state, mask, is_causal=True)
        scores: Tensor = self.head(state)
        return scores


def distribute(model: Transformer, kind: str) -> nn.Module:
    if kind == "fsdp":
        mesh = init_device_mesh("cpu", (dist.get_world_size(),))
        for module in [*model.layers, model]:
            fully_shard(module, mesh=mesh)
        return model
    replicated = DistributedDataParallel(model)
    if kind != "ddp":
        replicated.register_comm_hook(None, HOOKS[kind])
    return replicated


def train(kind: str, width: int, layers: int, steps: int) -> dict[str, object]:
    torch.manual_seed(0)
    model = distribute(Transformer(width, layers), kind)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    torch.manual_seed(1 + dist.get_rank())
    losses, seconds = torch.zeros(steps), []
    for step in range(steps):
        start = time.perf_counter()
        # Each sequence counts up in threes from somewhere.
        tokens = (torch.randint(TOKENS, (BATCH, 1)) + 3 * torch.arange(LENGTH + 1)) % TOKENS
        loss = F.cross_entropy(model(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses[step] = loss.detach()
        seconds.append(time.perf_counter() - start)
    dist.all_reduce(losses)
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "steps_per_second": round(1 / statistics.median(seconds), 2),
        "losses": (losses / dist.get_world_size()).tolist(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small transformer on several back ends in turn.")
    parser.add_argument(
        "runs", nargs="+", metavar="BACKEND:KIND", help=f"KIND is ddp, fsdp, {', '.join(HOOKS)}"
    )
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    store, rank, size = next(dist.rendezvous("env://"))
    for index, run in enumerate(arguments.runs):
        backend, kind = run.split(":")
        dist.init_process_group(
            backend, store=dist.PrefixStore(str(index), store), rank=rank, world_size=size
        )
        result = train(kind, arguments.width, arguments.layers, arguments.steps)
        if rank == 0:
            links = webccl.torch.group_of().links if backend == "webccl" else None
            print(json.dumps({"run": run, "ranks": size, "links": links, **result}), flush=True)
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
