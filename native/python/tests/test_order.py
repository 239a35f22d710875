"""Calls that share memory give the result of running in the order in which they were begun."""

import random
import resource
import sys
import time

import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_array_equal as assert_equal

import webccl
from harness import fails, forked, hub, on_ranks, on_torch_ranks


def hold_back(group, late=1):
    """Makes one rank wait. The other must call what this returns once it has begun its calls."""
    if group.rank == late:
        group.receive(bytearray(1), 1 - late, tag=99)
        return lambda: None
    return lambda: group.send(b"!", late, tag=99)


def lazy(tensor):
    return tensor.to("lazy")


def start_lazy_device():
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()


@on_torch_ranks(2)
def test_a_barrier_ends_after_earlier_calls(rank):
    for _ in range(3):
        tensor = torch.ones(5_000_000)
        dist.all_reduce(tensor, async_op=True)
        dist.barrier()
        assert tensor[-1] == 2
        assert tensor.min() == 2


@on_ranks(2)
def test_two_calls_on_one_array(group):
    for count in [1, 3, 1000, 500_000, 2_000_000]:
        for view in [np.s_[:count], np.s_[::2], np.s_[::-2]]:
            values = np.full(2 * count, [1, 10][group.rank], "f4")[view]
            release = hold_back(group)
            works = [group.background.all_reduce(values) for _ in range(2)]
            release()
            [work.wait() for work in works]
            assert (values.min(), values.max()) == (22, 22)


@on_torch_ranks(2)
def test_two_async_calls_on_one_tensor_in_different_groups(rank):
    other = dist.new_group()
    for count in [3, 500_000]:
        tensor = torch.full([count], [1.0, 10.0][rank])
        dist.all_reduce(tensor, async_op=True)
        dist.all_reduce(tensor, group=other, async_op=True).wait()
        assert tensor.unique().tolist() == [22]


@on_ranks(2)
def test_reduce_scatter_then_all_gather(group):
    for count in [2, 600_000]:
        whole, share, total = (
            np.arange(count) * (group.rank + 1),
            np.zeros(count // 2, int),
            np.zeros(count, int),
        )
        release = hold_back(group)
        group.background.reduce_scatter(whole, share)
        work = group.background.all_gather(share, total)
        release()
        work.wait()
        assert_equal(total, np.arange(count) * 3)


@on_ranks(2)
def test_an_input_that_overlaps_its_output_has_earlier_results(group):
    values = np.arange(6.0)
    frozen = values[::2]
    frozen.flags.writeable = False
    received = frozen if group.rank == 0 else np.zeros(3)
    release = hold_back(group)
    group.background.all_reduce(values)
    group.background.all_reduce(values[:5], out=values[1:])
    work = group.background.broadcast(received)
    release()
    work.wait()
    group.barrier()
    assert_equal(values, [0, 0, 4, 8, 12, 16])
    assert_equal(received, [0, 4, 12])


@on_ranks(2)
def test_a_list_whose_arrays_overlap_in_part_is_refused(group):
    matrix = np.ones((2000, 2000), "f4")
    with fails("Refused", "overlap"):
        group.all_reduce([matrix[:, :1000], matrix[1000:]])
    group.all_reduce([matrix[:1000, :1000], matrix[1000:], matrix[:1000, 1000:]])
    assert (matrix.min(), matrix.max()) == (2, 2)


@on_ranks(2)
def test_columns_of_one_matrix_are_not_copied(group):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    matrix = np.ones((1 << 17, 2, 128))
    before = peak()
    group.all_reduce(matrix[:, 0], out=matrix[:, 1])
    assert peak() - before < 64 << 20
    assert matrix[-1, :, -1].tolist() == [1, 2]


@on_ranks(2)
def test_calls_on_different_columns_do_not_wait_for_each_other(group):
    matrix = np.ones((100, 2))
    teams = [group.subgroup(name, [0, 1]) for name in "ab"]
    if group.rank == 0:
        first = teams[0].background.all_reduce(matrix[:, 0])
        teams[1].all_reduce(matrix[:, 1])
        first.wait()
    else:
        teams[1].all_reduce(matrix[:, 1])
        teams[0].all_reduce(matrix[:, 0])
    assert_equal(matrix, np.full((100, 2), 2))


@on_ranks(2)
def test_negated_and_conjugate_views(group):
    values = torch.tensor([1 + 2j, 3 + 4j])
    release = hold_back(group)
    group.background.all_reduce(values)
    group.background.all_reduce(values.conj().imag if group.rank == 0 else values.real)
    group.background.all_reduce(values.conj() if group.rank == 0 else values)
    release()
    group.barrier()
    # After the second call, rank 0 holds 2+2j and 6+2j, and rank 1 holds -2+4j and -2+8j.
    total = torch.tensor([2j, 4 + 6j])
    assert values.equal(total.conj() if group.rank == 0 else total)


@on_ranks(2)
def test_staged_tensors_are_in_order(group):
    start_lazy_device()
    tensor, total = lazy(torch.full([4], [1.0, 10.0][group.rank])), torch.zeros(4)
    release = hold_back(group)
    first = group.background.all_reduce(tensor)
    second = group.background.all_reduce(tensor)
    third = group.background.all_reduce(tensor, out=total)
    release()
    third.wait()
    assert (tensor.cpu().tolist(), total.tolist()) == ([22] * 4, [44] * 4)
    tensor += 1
    second.wait()
    first.wait()
    assert tensor.cpu().tolist() == [23] * 4


@on_ranks(2)
def test_staged_views_are_written_back_before_a_barrier_ends(group):
    start_lazy_device()
    for barrier in [group.barrier, lambda: group.background.barrier().wait()]:
        matrix = lazy(torch.ones(2, 2))
        for view in [matrix[:, 0], matrix[0], matrix, matrix.detach()[1]]:
            group.background.all_reduce(view)
        barrier()
        assert matrix.cpu().tolist() == [[8, 4], [8, 4]]


@on_ranks(2)
def test_staged_views_that_share_nothing_do_not_wait(group):
    start_lazy_device()
    matrix = lazy(torch.full([2, 2], group.rank * 1.0))
    receive = group.background.receive(matrix[:, 1], 1 - group.rank)
    group.send(matrix[:, 0], 1 - group.rank)
    while not receive.done():
        time.sleep(0.01)
    assert matrix.cpu().tolist() == [[group.rank, 1 - group.rank]] * 2


def random_view(chance, memory, count):
    """`count` elements of a flat array, which is a multiple of 6."""
    kind = chance.choice(["contiguous", "strided", "reversed", "block", "transposed"])
    step = {"contiguous": 1, "reversed": chance.choice([1, 2])}.get(kind, chance.choice([2, 3]))
    # Few starts, so that views often coincide or overlap.
    start = chance.choice([0, 1, count // 2, count, len(memory) - count * step])
    window = memory[start : start + count * step]
    if kind in ("block", "transposed"):
        block = window.reshape(-1, 3 * step)[:, :3]
        return block if kind == "block" else block.T
    return window[:: -step if kind == "reversed" else step]


def random_arrays(chance, memory, count, is_list):
    if not is_list:
        return [random_view(chance, memory, count)]
    while True:
        pair = [random_view(chance, memory, count // 2) for _ in range(2)]
        if not np.shares_memory(*pair):
            return pair


def read(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def write(arrays, values):
    for array, part in zip(arrays, np.split(values, len(arrays)), strict=True):
        array[...] = part.reshape(array.shape)


TEAMS = [[0, 1, 2], [2, 1, 0], [0, 1], [2, 0], [1, 2]]


def check_random_program(group, teams, seed):
    chance = random.Random(seed)
    unit = 12 * chance.choice([1, 1, 5, 5, 3000])
    models = [
        np.random.default_rng([seed, rank]).integers(1 << 32, size=14 * unit, dtype="u4") for rank in range(3)
    ]
    memory, works = models[group.rank].copy(), []
    for step in range(25):
        index = chance.randrange(len(TEAMS))
        members, size = TEAMS[index], len(TEAMS[index])
        name = chance.choice(
            ["all_reduce", "all_reduce", "broadcast", "reduce_scatter", "all_gather", "all_to_all"]
        )
        is_in_place = name == "broadcast" or (name == "all_reduce" and chance.random() < 0.5)
        is_list, root = chance.random() < 0.3, chance.randrange(size)
        counts = (
            unit * (1 if name == "all_gather" else size),
            unit * (1 if name == "reduce_scatter" else size),
        )

        def operands(rank, within, step=step, counts=counts, is_list=is_list, is_in_place=is_in_place):
            """Each rank draws its own views, so the ranks alias differently."""
            own = random.Random(f"{seed} {step} {rank}")
            source, target = (random_arrays(own, within, count, is_list) for count in counts)
            return source, source if is_in_place else target

        inputs = [read(operands(rank, models[rank])[0]) for rank in members]
        total = np.sum(inputs, axis=0, dtype="u4")
        for place, rank in enumerate(members):
            results = {
                "all_reduce": total,
                "broadcast": inputs[root],
                "reduce_scatter": np.split(total, size)[place],
                "all_gather": np.concatenate(inputs),
                "all_to_all": np.concatenate([np.split(sent, size)[place] for sent in inputs]),
            }
            write(operands(rank, models[rank])[1], results[name])

        if group.rank in members:
            source, target = operands(group.rank, memory)
            named = {"root": root} if name == "broadcast" else {} if is_in_place else {"out": target}
            works.append(getattr(teams[index].background, name)(source, **named))

    # A barrier stands in for the waits of some programs.
    if seed % 2:
        works = [team.background.barrier() for team in teams.values()]
    random.Random(group.rank).shuffle(works)
    for work in works:
        work.wait()
    assert_equal(memory, models[group.rank], f"seed {seed}")


@pytest.mark.parametrize("first_seed", [0, 20])
def test_random_programs_match_a_model_that_runs_calls_one_by_one(first_seed):
    @on_ranks(3)
    def run(group):
        own = {index: ranks for index, ranks in enumerate(TEAMS) if group.rank in ranks}
        teams = {index: group.subgroup(str(index), ranks) for index, ranks in own.items()}
        for seed in range(first_seed, first_seed + 20):
            check_random_program(group, teams, seed)

    run()


def test_an_elastic_call_whose_input_overlaps_its_output():
    def member(url):
        with webccl.Elastic.join(url) as elastic:
            values, expected = np.arange(2_000_000.0), np.arange(-1, 1_999_999.0).clip(0) * 4
            elastic.sync(np.zeros(1))
            elastic.group.background.all_reduce(values)
            elastic.all_reduce(values[:-1], out=values[1:])
            assert_equal(values, expected)

    with hub(2) as url:
        forked(2, lambda _: member(url))
