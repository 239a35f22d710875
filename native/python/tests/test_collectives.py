import multiprocessing
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal as assert_equal

import webccl
from harness import fails, forked, hub, on_ranks


@on_ranks(3)
def test_every_collective(group):
    rank = group.rank
    values = np.arange(7.0) * (rank + 1)

    total = np.empty(7)
    stats = group.all_reduce(values, out=total)
    assert_equal(total, np.arange(7) * 6)
    assert (stats.call, stats.reduced_on) == (1, "host")
    assert min(stats.bytes_sent, stats.bytes_received) > 0

    reduced = values.copy()
    group.reduce(reduced, "max", root=1)
    assert_equal(reduced, np.arange(7) * 3 if rank == 1 else values)

    share = np.empty([3, 2, 2][rank])
    group.reduce_scatter(values, share, "avg")
    assert_equal(share, [[0, 2, 4], [6, 8], [10, 12]][rank])
    group.all_gather(share, total)
    assert_equal(total, np.arange(7) * 2)

    group.broadcast(reduced, 2)
    assert_equal(reduced, np.arange(7) * 3)

    counts, own = [1, 0, 2], np.full([1, 0, 2][rank], rank)
    whole = np.full(3, -1)
    group.gather(own, whole if rank == 2 else None, 2, counts=counts if rank == 2 else None)
    assert_equal(whole, [0, 2, 2] if rank == 2 else [-1] * 3)
    group.scatter(whole + 5 if rank == 2 else None, own, 2, counts=counts if rank == 2 else None)
    assert_equal(own, [[5], [], [7, 7]][rank])

    received = np.empty(3 * rank, int)
    group.all_to_all(np.full(3, rank), received, counts=[0, 1, 2], receive_counts=[rank] * 3)
    assert_equal(received, np.repeat([0, 1, 2], rank))

    group.barrier()
    message = bytearray(5)
    if rank == 2:
        group.send(b"hello", 0, tag=7)
    elif rank == 0:
        assert (group.receive(message, tag=7).source, message) == (2, b"hello")


@on_ranks(2)
def test_every_type(group):
    for dtype in ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"]:
        both = np.array([[-1, 0, 3], [1, 0, 0]]).astype(dtype)
        own = both[group.rank].copy()
        group.all_reduce(own, "max")
        assert_equal(own, both.max(0), strict=True)


@on_ranks(2)
def test_options(group):
    values = np.ones(4096, "f4")
    exact = group.all_reduce(values, scale=0.25, algorithm="ring")
    assert (exact.algorithm, set(values)) == ("ring", {0.5})
    assert group.all_reduce(values, wire="bf16", algorithm="ring").bytes_sent == exact.bytes_sent / 2
    assert set(values) == {1}


@on_ranks(4)
def test_sub_groups(group):
    half = group.split(group.rank % 2, key=-group.rank)
    assert half.members == [[2, 0], [3, 1]][group.rank % 2]
    value = np.array([group.rank])
    with half:
        half.all_reduce(value)
    assert value[0] == sum(half.members)

    if group.rank > 0:
        named = group.subgroup("workers", [3, 1, 2])
        value[0] = group.rank
        named.broadcast(value)
        assert (named.rank, value[0]) == ([3, 1, 2].index(group.rank), 3)
    for ranks in [[group.rank] * 2, [group.rank, 4], []]:
        with fails("Refused", "sub-group"):
            group.subgroup("bad", ranks)
    group.barrier()


@on_ranks(2)
def test_background_calls_proceed_unattended(group):
    values, forgotten = np.ones(1 << 20), np.ones(1 << 20)
    if group.rank == 1:
        group.receive(bytearray(1), 0)
    group.background.all_reduce(forgotten)
    work = group.background.all_reduce(values)
    if group.rank == 0:
        assert not work.done()
        with pytest.raises(TimeoutError):
            work.wait(0.01)
        group.send(b"!", 1)
    while forgotten.min() < 2 or values.min() < 2:
        time.sleep(0.01)
    assert work.wait().call == work.wait().call == 2
    assert work.done()


def test_waiting_releases_the_gil():
    def rank_main(url, sums):
        with webccl.Group.join(url, name="thread") as group:
            value = np.ones(1)
            group.all_reduce(value)
            group.background.all_reduce(value).wait()
            sums.append((value[0], group.roster[1].name))

    def process_main(url):
        sums = []
        threads = [threading.Thread(target=rank_main, args=(url, sums)) for _ in range(2)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        assert sums == [(4, "thread")] * 2

    with hub(2) as url:
        forked(1, lambda _: process_main(url))


@on_ranks(2)
def test_a_mismatch_names_the_ranks_and_they_recover(group):
    with fails("Mismatch", "rank 0 called all-reduce of 10 f64.*rank 1 called all-reduce of 11 f64"):
        group.all_reduce(np.ones(10 + group.rank))
    recovered, ranks = group.recover()
    value = np.ones(1)
    recovered.all_reduce(value)
    assert (value[0], ranks) == (2, [0, 1])


@on_ranks(2)
def test_bad_arguments_are_refused_and_the_group_goes_on(group):
    values = np.ones(2)
    for calls in [group, group.background]:
        for array, arguments, cause in [
            (values, {"op": "mean"}, '"mean" is not an operation; `op` must be one of sum, '),
            (values, {"op": "xor"}, "xor has no meaning"),
            (values, {"op": "max", "scale": 2}, "only a sum"),
            (values, {"colour": 1}, 'cannot have "colour", only deadline, '),
            (values, {"deadline": -1}, "`deadline` must be a positive number of seconds"),
            ([1.0, 2.0], {}, "not float"),
            (values.astype(">f8"), {}, ">f8 are not supported"),
            (values.astype(object), {}, "object are not supported"),
            (values.astype(complex), {"op": "max"}, "only be summed"),
            ([values, values[1:]], {}, "overlap"),
            ([values, np.ones(2, "f4")], {}, "holds f32"),
        ]:
            with fails("Refused", cause):
                calls.all_reduce(array, **arguments)
    group.all_reduce(values)
    assert_equal(values, [2, 2])


@on_ranks(2)
def test_a_call_cannot_pass_for_a_refused_one(group):
    if group.rank == 0:
        with fails("Refused", "not str"):
            group.all_reduce("text")
    with pytest.raises(webccl.Error, match=r"rank 0.*not str"):
        group.all_reduce(np.ones(1))


def test_elastic_members_come_and_go():
    def member(url, index, is_started):
        if index == 2:
            is_started.wait()
        weights, seen = np.zeros((3, 2)), set()
        with webccl.Elastic.join(url, name=f"member {index}") as elastic:
            while True:
                elastic.sync(weights[:, 0])
                is_started.set()
                step = np.ones(3)
                names = {member.name for member in elastic.all_reduce(step, "avg").contributors}
                weights[:, 0] += step
                assert_equal(weights, [[elastic.steps, 0]] * 3)
                assert elastic.group.size == len(names)
                seen |= names
                if "member 2" in seen and (index == 1 or names == {"member 0", "member 2"}):
                    break

    with hub(2) as url:
        is_started = multiprocessing.get_context("fork").Event()
        forked(3, lambda index: member(url, index, is_started))
