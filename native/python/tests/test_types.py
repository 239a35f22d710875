"""Complex numbers, types that are only moved, and arrays that come twice in a list."""

import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_array_equal as assert_equal

import webccl
from harness import fails, forked, hub, on_ranks, on_torch_ranks


@on_ranks(2)
def test_complex_arrays(group):
    rank = group.rank
    for dtype in ["c8", "c16"]:
        values = (np.arange(1, 7) * (1 + 2j) * (rank + 1)).astype(dtype)[::2]
        total, whole = np.array([1, 3, 5]) * (3 + 6j), np.zeros(3, dtype)
        group.all_reduce(values, out=whole)
        assert_equal(whole, total)
        group.all_reduce(values, "avg", out=whole)
        assert_equal(whole, total / 2)

        # Shares and counts are in numbers, not in their parts.
        for counts, lengths in [(None, [2, 1]), ([1, 2], [1, 2])]:
            share = np.zeros(lengths[rank], dtype)
            group.reduce_scatter(values, share, counts=counts)
            assert_equal(share, np.split(total, lengths[:1])[rank])
            group.all_gather(share, whole, counts=counts)
            assert_equal(whole, total)
            group.scatter(-whole if rank == 1 else None, share, 1, counts=counts)
            group.gather(share, whole if rank == 0 else None, 0, counts=counts)
            assert_equal(whole, -total if rank == 0 else total)

        with fails("Refused", "cannot divide 3 complex"):
            group.all_to_all(values, whole)
        for op in ["prod", "min", "max", "xor"]:
            with fails("Refused", "only be summed or averaged"):
                group.all_reduce(values, op)
    with fails("Refused", "complex f64 and another f64"):
        group.all_reduce(np.ones(1, complex), out=np.ones(2))
    with fails("Mismatch", "as complex"):
        group.all_reduce([np.ones(1, complex), np.ones(2)][rank])


@on_torch_ranks(2)
def test_complex_reduce_and_reduce_scatter(rank):
    whole, share = torch.full([2], (1 + 2j) * (rank + 1)), torch.zeros(1, dtype=torch.cfloat)
    dist.reduce_scatter_single(share, whole)
    assert share.item() == 3 + 6j
    dist.reduce_scatter(share, list(whole.split(1)), dist.ReduceOp.AVG)
    assert share.item() == 1.5 + 3j
    with fails("Refused", "only be summed"):
        dist.reduce(whole, 0, dist.ReduceOp.PRODUCT)
    dist.reduce(whole, 0)
    assert whole.tolist() == [[3 + 6j, 2 + 4j][rank]] * 2


@pytest.mark.parametrize("other", [torch.float8_e5m2, torch.float8_e5m3fnu, torch.uint8, torch.bits8])
def test_one_kind_of_byte_is_not_taken_for_another(other):
    @on_torch_ranks(2)
    def run(rank):
        def broadcast():
            dist.broadcast(torch.empty(4, dtype=[torch.float8_e4m3fn, other][rank]), 0)
            dist.barrier()

        with fails("Mismatch", "float8_e4m3fn"):
            broadcast()

    run()


@on_torch_ranks(2)
def test_float8_is_moved_and_nothing_else(rank):
    import webccl.torch

    tiny = torch.full([2, 2], rank + 1.0).to(torch.float8_e4m3fn)
    with fails("Refused", "not reduced"):
        dist.all_reduce(tiny)
    with fails("Refused", "cannot be compressed"):
        webccl.torch.group_of().broadcast(tiny, wire="bf16")
    with fails("Refused", "float8_e4m3fn and another float8_e5m2"):
        dist.all_gather_single(torch.empty(8, dtype=torch.float8_e5m2), tiny)
    dist.broadcast(tiny[:, 0], 1)
    assert tiny.float().tolist() == [[2, rank + 1]] * 2


@on_torch_ranks(2)
def test_tied_tensors_are_summed_once(rank):
    for count in [3, 500_000]:
        tied, other = torch.full([count], rank + 1.0), torch.ones(2)
        dist.all_reduce_coalesced([tied, other, tied, tied.detach()])
        assert (tied.unique().tolist(), other.tolist()) == ([3], [2, 2])


@on_ranks(2)
def test_arrays_may_be_tied_on_one_rank_only(group):
    first = np.full(400_000, [1.0, 10.0][group.rank])
    second = first if group.rank == 0 else np.full(400_000, 20.0)
    group.all_reduce([first, second])
    assert (set(first), set(second)) == [({21}, {21}), ({11}, {21})][group.rank]
    group.broadcast([first, second])
    assert set(first) == set(second) == {21}


def test_an_elastic_state_may_hold_tied_weights():
    def member(url):
        with webccl.Elastic.join(url) as elastic:
            tied = np.ones(5)
            elastic.sync([tied, tied])
            elastic.all_reduce([tied, tied])
            assert_equal(tied, [2] * 5)

    with hub(2) as url:
        forked(2, lambda _: member(url))
