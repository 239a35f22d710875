"""Programs that pass on Gloo. Most run on both back ends, so that Gloo shows what to expect."""

import os
import sys
import threading
import time
from datetime import timedelta

import pytest
import torch
import torch._dynamo  # DDP imports it, which the forks can be spared.
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import webccl.torch
from harness import BIN, Process, fails, forked, free_port, on_torch_ranks, run

on_both = pytest.mark.parametrize("backend", ["gloo", "webccl"])


def join(backend, folder, rank, size=2, seconds=100):
    """Returns a store for the test's own signals."""
    store = dist.FileStore(str(folder / "store"), -1)
    dist.init_process_group(
        backend, store=store, rank=rank, world_size=size, timeout=timedelta(seconds=seconds)
    )
    return store


@on_both
def test_the_life_of_a_work(backend, tmp_path):
    def rank_main(rank):
        store, tensor, called = join(backend, tmp_path, rank), torch.ones(1), []
        if rank == 1:
            store.wait(["begun"])
        work = dist.all_reduce(tensor, async_op=True)
        future = work.get_future()
        future.then(lambda _: called.append(time.sleep(0.1)))
        if rank == 0:
            with pytest.raises(RuntimeError, match="Operation timed out"):
                work.wait(timedelta(milliseconds=10))
            with pytest.raises(RuntimeError, match="needs to be completed"):
                work.result()
            assert (work.is_completed(), work.is_success(), work.exception()) == (False, True, None)
            assert not future.done()
            store.set("begun", "")
        for _ in range(2):
            assert work.wait() is True
            assert (work.is_completed(), work.is_success(), work.exception()) == (True, True, None)
            assert (future.done(), len(called)) == (True, 1)
            assert work.result()[0].item() == future.value()[0].item() == 2
        assert (work.get_future_result().wait(), work.timeout) == (0, timedelta(seconds=100))
        with pytest.raises(RuntimeError):
            work._source_rank()

        work = dist.barrier(async_op=True)
        work.wait()
        assert work.get_future().value() == []

    forked(2, rank_main)


@on_both
def test_a_work_that_failed(backend, tmp_path):
    def rank_main(rank):
        store = join(backend, tmp_path, rank)
        dist.barrier()
        if rank == 1:
            store.wait(["begun"])
            os._exit(0)
        work, polled = (dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2))
        store.set("begun", "")
        for _ in range(2):
            with pytest.raises(RuntimeError) as caught:
                work.wait()
            assert (work.is_success(), work.is_completed()) == (False, True)
            assert str(work.exception()) == str(caught.value)
        assert work.get_future().done()
        with pytest.raises(RuntimeError):
            work.get_future().value()
        assert work.get_future_result().wait() == 2
        while not polled.is_completed():
            time.sleep(0.01)
        assert not polled.is_success()

    forked(2, rank_main)


@on_both
def test_the_debug_wrapper(backend, tmp_path):
    def rank_main(rank):
        os.environ["TORCH_DISTRIBUTED_DEBUG"] = "DETAIL"
        dist.set_debug_level_from_env()
        join(backend, tmp_path, rank, 3)
        tensor, pair = torch.ones(2), dist.new_group([0, 2])
        dist.all_reduce(tensor)
        dist.all_reduce(tensor, async_op=True).wait()
        if rank != 1:
            dist.all_reduce(tensor, group=pair)
        dist.broadcast(tensor, 0)
        assert tensor.tolist() == [18, 18]
        if backend == "webccl":
            # Gloo counts messages, and then finds that some ranks are ahead of others.
            dist.monitored_barrier()
            if rank < 2:
                (dist.send, dist.recv)[rank](tensor, 1 - rank)
            # With the wrapper around Gloo, torch 2.16 crashes here.
            DistributedDataParallel(torch.nn.Linear(2, 1))(tensor).backward()
        dist.barrier()
        with pytest.raises(RuntimeError, match="mismatch"):
            dist.all_reduce(torch.ones(1 + rank))
        dist.destroy_process_group()

    forked(3, rank_main)


def test_the_debug_wrapper_without_a_shared_store():
    program = """
import torch, torch.distributed as dist, webccl.torch
dist.init_process_group("webccl", "webccl://")
dist.all_reduce(tensor := torch.ones(1))
assert tensor.item() == 2
"""
    run(BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-c", program, TORCH_DISTRIBUTED_DEBUG="DETAIL")


@on_both
def test_ddp_with_uneven_inputs(backend, tmp_path):
    def rank_main(rank):
        join(backend, tmp_path, rank)
        model, gradients = DistributedDataParallel(torch.nn.Linear(1, 1, bias=False)), []
        with model.join(divide_by_initial_world_size=False):
            for _ in range(2 + 2 * rank):
                model.zero_grad()
                model(torch.tensor([rank + 1.0])).backward()
                gradients.append(model.module.weight.grad.item())
        assert gradients == [1.5, 1.5, 2, 2][: 2 + 2 * rank]
        dist.destroy_process_group()

    forked(2, rank_main)


@on_torch_ranks(2)
def test_compression_hooks_with_sparse_gradients(rank):
    for hook in [webccl.torch.bf16_hook, webccl.torch.int8_hook]:
        layers = torch.nn.Embedding(4, 1, sparse=True), torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.ones_(layers[1].weight)
        model = DistributedDataParallel(torch.nn.Sequential(*layers))
        model.register_comm_hook(None, hook)
        model(torch.tensor([[0, 1, 1], [1]][rank])).sum().backward()
        assert layers[0].weight.grad.to_dense().tolist() == [[0.5], [1.5], [0], [0]]


@on_both
def test_a_messages_timeout_counts_from_its_wait(backend, tmp_path):
    def rank_main(rank):
        join(backend, tmp_path, rank)
        group = dist.new_group(timeout=timedelta(seconds=30))
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=1), group)
        early, late, large = torch.zeros(1), torch.zeros(1), torch.full([1 << 22], 1.0 - rank)
        if rank == 0:
            works = [dist.irecv(early, 1, group, tag=1), dist.isend(large, 1, group, tag=2)]
            dist.irecv(late, 1, group, tag=3).wait(timedelta(seconds=100))
            [work.wait() for work in works]
            assert (early.item(), late.item()) == (1, 1)
        else:
            time.sleep(3)
            dist.send(torch.ones(1), 0, group, tag=1)
            dist.irecv(large, 0, group, tag=2).wait(timedelta(seconds=100))
            dist.send(torch.ones(1), 0, group, tag=3)
            assert large.min() == 1
        dist.barrier()

    forked(2, rank_main)


@on_torch_ranks(2)
def test_a_message_that_never_comes_times_out(rank):
    group = dist.new_group(timeout=timedelta(seconds=0.2))
    with fails("Deadline", "rank 0 waited more than 200ms for rank 1 in a receive"):
        dist.recv(torch.empty(1), 1 - rank, group if rank == 0 else None)


@on_both
@pytest.mark.parametrize("call", ["send", "broadcast"])
def test_a_worker_may_return_without_closing(backend, call, tmp_path):
    def rank_main(rank):
        join(backend, tmp_path, rank)
        tensor = torch.full([4], 1.0 - rank)
        time.sleep(0.5 * rank)
        if call == "broadcast":
            dist.broadcast(tensor, 0)
        else:
            (dist.send, dist.recv)[rank](tensor, 1 - rank)
        assert tensor.tolist() == [1] * 4

    forked(2, rank_main)


def test_a_workers_threads_may_outlast_its_function(tmp_path):
    def later(rank):
        time.sleep(0.3)
        dist.all_reduce(tensor := torch.ones(1))
        (tmp_path / str(rank)).write_text(str(tensor.item()))

    def rank_main(rank):
        join("webccl", tmp_path, rank)
        threading.Thread(target=later, args=[rank]).start()

    forked(2, rank_main)
    assert [(tmp_path / name).read_text() for name in "01"] == ["2.0"] * 2


@on_both
def test_a_receive_that_nobody_waits_for_troubles_nobody(backend, tmp_path, capfd):
    def rank_main(rank):
        store = join(backend, tmp_path, rank, 3)
        pair = dist.new_group([0, 1])
        listening = dist.irecv(torch.empty(1), (rank + 1) % 3)
        dist.barrier()
        if rank < 2:
            store.wait(["leaving"])
            time.sleep(3)
            dist.all_reduce(tensor := torch.ones(1), group=pair)
            assert tensor.item() == 2
        store.set("leaving", "")
        dist.destroy_process_group()
        del listening

    forked(3, rank_main)
    assert "webccl" not in capfd.readouterr().err


FINALLY = """
import os, time, torch, torch.distributed as dist, webccl
{start}
try:
    if os.environ["RANK"] == "0":
        {pending}
        raise ValueError("the real cause")
    time.sleep(600)
finally:
    {close}
"""


@pytest.mark.parametrize(
    ("start", "pending", "close"),
    [
        ("dist.init_process_group('webccl')", "", "dist.destroy_process_group()"),
        ("dist.init_process_group('webccl')", "dist.barrier(async_op=True)", "dist.destroy_process_group()"),
        ("group = webccl.Group.from_env()", "", "group.close()"),
    ],
    ids=["torch", "torch with a call", "group"],
)
def test_closing_does_not_hold_up_an_exception(start, pending, close):
    command = sys.executable, "-c", FINALLY.format(start=start, pending=pending, close=close)
    place = {"WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    with Process(*command, RANK=0, **place) as first, Process(*command, RANK=1, **place):
        first.line_with("ValueError: the real cause")
        assert first.wait() == 1


@on_both
def test_closing_in_a_handler_fails_nobody_and_a_new_group_can_follow(backend, tmp_path):
    def rank_main(rank):
        for attempt in range(2):
            folder = tmp_path / str(attempt)
            folder.mkdir(exist_ok=True)
            join(backend, folder, rank)
            tensor = torch.tensor([1.0 - rank])
            try:
                time.sleep(rank)
                dist.broadcast(tensor, 0)
                raise StopIteration
            except StopIteration:
                dist.destroy_process_group()
            assert tensor.item() == 1

    forked(2, rank_main)


def test_ranks_need_no_home_folder(tmp_path):
    def rank_main(rank):
        (tmp_path / "file").touch()
        os.environ["XDG_CONFIG_HOME"] = os.environ["HOME"] = str(tmp_path / "file" / "home")
        os.environ["XDG_RUNTIME_DIR"] = os.environ["TMPDIR"] = str(tmp_path)
        join("webccl", tmp_path, rank, seconds=20)
        dist.all_reduce(tensor := torch.ones(1))
        assert tensor.item() == 2

    forked(2, rank_main)


def test_all_ranks_learn_why_the_hub_did_not_start(tmp_path):
    def rank_main(rank):
        if rank == 0:
            os.environ["WEBCCL_TIMEOUT"] = "soon"
        with fails("Setup", "WEBCCL_TIMEOUT"):
            join("webccl", tmp_path, rank, 3, seconds=20)

    forked(3, rank_main)


@on_torch_ranks(2)
def test_a_storage_cannot_be_freed_under_a_call(rank):
    for finish in [lambda work: work.wait(), lambda _: dist.barrier(), lambda work: work.get_future().wait()]:
        tensor = torch.ones(1 << 20)
        if rank == 1:
            dist.recv(torch.empty(1), 0)
        first, second = (dist.all_reduce(half, async_op=True) for half in tensor.chunk(2))
        if rank == 0:
            with pytest.raises(RuntimeError, match="while a webccl call uses it"):
                tensor.untyped_storage().resize_(0)
            with pytest.raises(RuntimeError, match="not resizable"):
                tensor.view(-1).resize_(1 << 22)
            dist.send(torch.ones(1), 1)
        finish(first)
        finish(second)
        assert tensor.unique().tolist() == [2]
        tensor.untyped_storage().resize_(0)
        assert tensor.untyped_storage().resize_(8).nbytes() == 8


def begin_two(backend, folder, rank):
    """Two all-reduces. Rank 1 begins them only when rank 0 calls the function that comes with them."""
    store = join(backend, folder, rank)
    if rank == 1:
        store.wait(["go"])
    first, second = (dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2))
    return first, second, lambda: store.set("go", "")


@on_torch_ranks(2)
def test_only_futures_take_threads_and_they_share_them(rank):
    tensors, before = list(torch.ones(300, 1)), threading.active_count()
    if rank == 0:
        works = [dist.irecv(tensor, 1, tag=tag) for tag, tensor in enumerate(tensors)]
    dist.all_reduce(torch.ones(1), async_op=True).wait()
    assert threading.active_count() == before
    if rank == 0:
        futures = [work.get_future() for work in works]
        assert threading.active_count() <= before + 2
    dist.barrier()
    for tag in reversed(range(300)):
        if rank == 1:
            dist.send(torch.tensor([float(tag)]), 0, tag=tag)
        else:
            assert futures[tag].wait()[0].item() == tag
        if tag == 299:
            dist.barrier()


@on_both
def test_a_callback_may_wait_for_a_later_future(backend, tmp_path):
    def rank_main(rank):
        first, second, go = begin_two(backend, tmp_path, rank)
        early, late = first.get_future(), second.get_future().then(lambda done: done.value()[0].item())
        chained = early.then(lambda _: late.wait())
        go()
        assert chained.wait() == 2

    forked(2, rank_main)


@on_both
@pytest.mark.parametrize("how", ["work", "timed", "future"])
def test_a_blocked_callback_holds_up_no_other_call(backend, how, tmp_path):
    def rank_main(rank):
        first, second, go = begin_two(backend, tmp_path, rank)
        released = threading.Event()
        if rank == 0:
            blocked = first.get_future().then(lambda _: released.wait(60))
        later = second.get_future().then(lambda _: None)
        go()
        {"work": second.wait, "timed": lambda: second.wait(timedelta(seconds=30)), "future": later.wait}[
            how
        ]()
        assert later.done()
        if rank == 0:
            with pytest.raises(RuntimeError, match="Operation timed out"):
                first.wait(timedelta(milliseconds=10))
            released.set()
            assert blocked.wait()
        first.wait()

    forked(2, rank_main)


@on_both
def test_a_callback_may_receive(backend, tmp_path):
    def rank_main(rank):
        first, second, go = begin_two(backend, tmp_path, rank)
        tensor = torch.tensor([float(rank)])
        if rank == 0:
            received = first.get_future().then(lambda _: dist.recv(tensor, 1))
            go()
            second.wait()
            dist.send(torch.ones(1), 1)
            received.wait()
        else:
            dist.recv(torch.empty(1), 0)
            dist.send(tensor, 0)
        assert tensor.item() == 1
        dist.barrier()

    forked(2, rank_main)


@on_both
def test_futures_may_be_asked_for_in_any_order(backend, tmp_path):
    def rank_main(rank):
        store = join(backend, tmp_path, rank)
        if rank == 0:
            first, second = (dist.all_reduce(torch.ones(1), async_op=True) for _ in range(2))
            late, early = second.get_future(), first.get_future()
            assert early.wait()[0].item() == 2
            store.set("go", "")
            assert late.wait()[0].item() == 2
        else:
            dist.all_reduce(torch.ones(1))
            store.wait(["go"])
            dist.all_reduce(torch.ones(1))

    forked(2, rank_main)


def test_callbacks_begin_collectives_in_the_order_of_their_calls(tmp_path):
    def reduce(value, seconds):
        time.sleep(seconds)
        return dist.all_reduce(torch.tensor([value]), async_op=True).get_future().wait()[0].item()

    def rank_main(rank):
        first, second, go = begin_two("webccl", tmp_path, rank)
        if rank == 0:
            late = second.get_future().then(lambda _: reduce(10, 0))
            early = first.get_future().then(lambda _: reduce(1, 0.5))
            go()
            second.wait()
            assert (early.wait(), late.wait()) == (2, 20)
        else:
            assert (reduce(1, 0), reduce(10, 0)) == (2, 20)

    forked(2, rank_main)


@on_both
def test_a_long_queue_that_moves_does_not_time_out(backend, tmp_path):
    def rank_main(rank):
        join(backend, tmp_path, rank)
        group, tensors, works = dist.new_group(), list(torch.ones(12, 4)), []
        dist.distributed_c10d._set_pg_timeout(timedelta(seconds=2), group)
        dist.barrier()
        for tensor in tensors:
            time.sleep(0.5 * rank)
            works.append(dist.all_reduce(tensor, group=group, async_op=True))
        for work in works:
            work.wait()
        assert torch.cat(tensors).unique().tolist() == [2]

    forked(2, rank_main)
