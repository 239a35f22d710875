"""A rank whose thread flushes subnormals."""

import torch
import torch.distributed as dist

import webccl.torch  # noqa: F401
from harness import on_torch_ranks


@on_torch_ranks(2)
def test_flushing_on_one_rank_changes_no_bits(rank):
    assert torch.set_flush_denormal(rank == 0)
    for count in (1, 300_000):
        for is_async in (False, True):
            bits = torch.full([count], [1000, 2000][rank], dtype=torch.int32)
            work = dist.all_reduce(bits.view(torch.float32), async_op=is_async)
            if is_async:
                work.wait()
            assert bits.unique().tolist() == [3000]
    # The thread still has its own mode.
    subnormal = torch.tensor([1000], dtype=torch.int32).view(torch.float32)
    assert (subnormal + subnormal).view(torch.int32).item() == [0, 2000][rank]
