"""What torch's own suite leaves out."""

import os
import time
from datetime import timedelta

import pytest
import torch
import torch._dynamo  # DDP imports it, which the forks can be spared.
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.nn.parallel import DistributedDataParallel

import webccl.torch
from harness import fails, forked, on_torch_ranks


def in_both_forms(check):
    check(lambda call, *arguments, **named: call(*arguments, **named))
    check(lambda call, *arguments, **named: call(*arguments, **named, async_op=True).wait())


@on_torch_ranks(3)
def test_reduce_scatter(rank):
    @in_both_forms
    def _(do):
        whole, share = torch.arange(6.0) * (rank + 1), torch.empty(2)
        own = torch.arange(6.0)[2 * rank : 2 * rank + 2]
        for op, factor in [
            (dist.ReduceOp.SUM, 6),
            (dist.ReduceOp.AVG, 2),
            (dist.ReduceOp.PREMUL_SUM(0.5), 3),
        ]:
            do(dist.reduce_scatter_single, share, whole, op)
            assert share.equal(own * factor)
        uneven = torch.empty([1, 0, 5][rank])
        do(dist.reduce_scatter, uneven, list(whole.split([1, 0, 5])), dist.ReduceOp.MAX)
        assert uneven.equal(torch.arange(6.0).split([1, 0, 5])[rank] * 3)
        do(dist.reduce_scatter, share, [torch.ones(2)] * 3)
        assert share.tolist() == [3, 3]
        assert whole.equal(torch.arange(6.0) * (rank + 1))


@on_torch_ranks(3)
def test_all_to_all(rank):
    @in_both_forms
    def _(do):
        sent, received = torch.arange(3) + 10 * rank, torch.empty(3, dtype=torch.int64)
        do(dist.all_to_all_single, received, sent)
        assert received.tolist() == [rank, 10 + rank, 20 + rank]

        # Each rank sends rank r that many rows.
        rows = torch.empty(3 * rank, 2)
        do(dist.all_to_all_single, rows, torch.full([3, 2], rank * 1.0), [rank] * 3, [0, 1, 2])
        assert rows.tolist() == [[source] * 2 for source in range(3) for _ in range(rank)]

        lists = [torch.empty(source + rank, dtype=torch.cfloat) for source in range(3)]
        do(dist.all_to_all, lists, [torch.full([rank + to], rank + to * 1j) for to in range(3)])
        assert [part.tolist() for part in lists] == [
            [source + rank * 1j] * (source + rank) for source in range(3)
        ]


@on_torch_ranks(3)
def test_strided_tensors(rank):
    @in_both_forms
    def _(do):
        def check(call, columns):
            """`call` gets a matrix of this rank's number, and must leave only `columns` changed."""
            matrix = torch.full([3, 5], rank * 1.0)
            call(matrix)
            assert matrix.T.tolist() == [columns.get(index, [rank] * 3) for index in range(5)]

        check(lambda m: do(dist.all_reduce, m[:, 1]), {1: [3] * 3})
        check(lambda m: do(dist.broadcast, m[:, 1], 2), {1: [2] * 3})
        check(lambda m: do(dist.reduce, m[:, 1], 0), {1: [3] * 3} if rank == 0 else {})
        check(lambda m: do(dist.all_gather_single, m[:, 1], m[0, :1]), {1: [0, 1, 2]})
        check(lambda m: do(dist.all_gather, list(m.T[1:4]), m[:, 0]), {1: [0] * 3, 2: [1] * 3, 3: [2] * 3})
        check(lambda m: do(dist.reduce_scatter_single, m[:, 4], m[:, :3]), {4: [3] * 3})
        check(lambda m: do(dist.all_to_all_single, m[:, 3], m[:, 1]), {3: [0, 1, 2]})
        check(lambda m: do(dist.scatter, m[:, 4], list(m.T[:3]) if rank == 1 else None, 1), {4: [1] * 3})

    matrix = torch.full([2, 2], rank)
    sending = dist.isend(matrix[:, 0], (rank + 1) % 3)
    assert dist.recv(matrix[:, 1]) == (rank - 1) % 3
    sending.wait()
    assert matrix.tolist() == [[rank, (rank - 1) % 3]] * 2


@on_torch_ranks(2)
def test_other_calls(rank):
    tensor = torch.tensor([rank + 1.0])
    whole = torch.zeros(2)
    dist.gather_single(tensor, whole if rank == 1 else None, 1)
    assert whole.tolist() == [[0, 0], [1, 2]][rank]
    tiny = torch.empty(2, dtype=torch.float8_e4m3fn)
    dist.all_gather_single(tiny, tensor.to(tiny.dtype))
    assert tiny.float().tolist() == [1, 2]

    world = dist.group.WORLD
    mixed = [tensor, torch.tensor([rank])]
    assert [part.tolist() for part in functional.all_reduce_coalesced(mixed, "sum", world)] == [[3], [1]]
    wholes = functional.all_gather_into_tensor_coalesced(mixed, world)
    assert [part.tolist() for part in wholes] == [[1, 2], [0, 1]]
    shares = functional.reduce_scatter_tensor_coalesced([whole + 0 for whole in wholes], "sum", [0, 0], world)
    assert [part.tolist() for part in shares] == [[2 * rank + 2], [2 * rank]]

    received = torch.empty(1)
    exchange = [dist.P2POp(dist.irecv, received, 1 - rank), dist.P2POp(dist.isend, tensor, 1 - rank)]
    [work.wait() for work in dist.batch_isend_irecv(exchange)]
    assert received.item() == 2 - rank
    dist.monitored_barrier()


@on_torch_ranks(2)
def test_sparse_gradients(rank):
    model = DistributedDataParallel(torch.nn.Embedding(4, 2, sparse=True))
    model(torch.tensor([[0, 1, 1], [1]][rank])).sum().backward()
    assert model.module.weight.grad.to_dense().tolist() == [[0.5] * 2, [1.5] * 2, [0] * 2, [0] * 2]


@on_torch_ranks(2)
def test_async_calls_overlap_with_the_caller(rank):
    tensor = torch.ones(1 << 21)
    if rank == 1:
        dist.recv(torch.empty(1), 0)
    work = dist.all_reduce(tensor, async_op=True)
    future = work.get_future().then(lambda done: done.value()[0].sum().item())
    if rank == 0:
        assert not work.is_completed()
        with pytest.raises(RuntimeError, match="has not ended"):
            work.wait(timedelta(milliseconds=10))
        dist.isend(torch.ones(1), 1)
    while not future.done():
        time.sleep(0.01)
    assert future.value() == 1 << 22
    assert work.is_completed()


@on_torch_ranks(2)
def test_a_callback_can_wait_for_another_future(rank):
    def reduce(tensor):
        return dist.all_reduce(tensor, async_op=True).get_future()

    time.sleep(0.2 * rank)
    assert reduce(torch.ones(1)).then(lambda done: reduce(done.value()[0]).wait()).wait()[0].item() == 4


def check_new_groups(rank):
    for ranks in [[1, 2], [0, 2], [0, 2], [1]]:
        group = dist.new_group(ranks, backend="webccl")
        if rank in ranks:
            value = torch.tensor([rank])
            dist.all_reduce(value, group=group)
            assert value.item() == sum(ranks)
            dist.destroy_process_group(group)
    dist.barrier()


test_new_groups = on_torch_ranks(3)(check_new_groups)
test_new_groups_beside_gloo = on_torch_ranks(3, "gloo")(check_new_groups)


@on_torch_ranks(2)
def test_a_mismatch_reaches_waits_and_futures(rank):
    work = dist.all_reduce(torch.ones(3 + rank), async_op=True)
    for wait in [work.get_future().wait, work.wait]:
        with pytest.raises(
            RuntimeError, match=r"rank 0 called all-reduce of 3 f32.*rank 1 called all-reduce of 4"
        ):
            wait()


@on_torch_ranks(2)
def test_a_call_cannot_pass_for_one_with_bad_arguments(rank):
    if rank == 0:
        with fails("Refused", "cannot divide 3 rows"):
            dist.all_to_all_single(torch.empty(3, 2), torch.ones(3, 2))
    with pytest.raises(webccl.Error, match="cannot divide 3 rows"):
        dist.all_to_all_single(torch.empty(2, 3), torch.ones(2, 3))


@on_torch_ranks(2)
def test_the_timeout_names_the_late_rank(rank):
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    with fails("Deadline", "rank 0 waited more than 200ms for rank 1"):
        dist.barrier(group) if rank == 0 else dist.recv(torch.empty(1), 0)


@on_torch_ranks(2)
def test_compression_hooks(rank):
    inputs = torch.randn(2, 1000, generator=torch.Generator().manual_seed(0))
    for hook, tolerance in [(webccl.torch.bf16_hook, 0.02), (webccl.torch.int8_hook, 0.05)]:
        model = DistributedDataParallel(torch.nn.Linear(1000, 1, bias=False))
        model.register_comm_hook(None, hook)
        model(inputs[rank]).backward()
        gradient = model.module.weight.grad[0]
        assert 1e-4 < (gradient - inputs.mean(0)).abs().max() < tolerance
        both = torch.empty(2000)
        dist.all_gather_single(both, gradient)
        assert both[:1000].equal(both[1000:])


def test_the_store_serves_again_and_never_holds_the_token(tmp_path):
    def rank_main(rank):
        os.environ["WEBCCL_TOKEN"] = "a-very-secret-token"
        store = dist.FileStore(str(tmp_path / "store"), -1)
        for _ in range(3):
            dist.init_process_group("webccl", store=store, rank=rank, world_size=2)
            dist.barrier()
            dist.destroy_process_group()
        # The file is a log of all that was ever set.
        log = (tmp_path / "store").read_bytes()
        assert b"http://127.0.0.1:" in log
        assert b"secret" not in log

    forked(2, rank_main)


def test_ranks_with_different_homes_are_told_to_set_the_token(tmp_path):
    def rank_main(rank):
        os.environ["XDG_CONFIG_HOME"] = os.environ["HOME"] = str(tmp_path / str(rank))
        with fails("Setup", ["has not formed after 3s", "WEBCCL_TOKEN"][rank]):
            dist.init_process_group("webccl", f"file://{tmp_path}/store", timedelta(seconds=3), 2, rank)

    forked(2, rank_main)


def test_a_rank_that_never_comes_is_named(tmp_path):
    def rank_main(_):
        with pytest.raises(dist.DistStoreError, match="for rank 1, rank 2 to join"):
            dist.init_process_group("webccl", f"file://{tmp_path}/store", timedelta(seconds=0.2), 3, 0)

    forked(1, rank_main)
