"""The options of joining and of calls, and what a group and its statistics show."""

import ast
from pathlib import Path

import numpy as np
import pytest

import webccl
from harness import fails, forked, hub, on_ranks


def test_options_of_joining_reach_the_group():
    def rank_main(url, index):
        options = {"algorithm": "ring", "channels": 2, "reproducible": True} if index else {"deadline": 60}
        with webccl.Group.join(url, rank=1 - index, size=2, kernels="host", **options) as group:
            stats = group.all_reduce(np.ones(100_000))
            assert (group.rank, group.algorithm) == (1 - index, "ring")
            assert (stats.algorithm, stats.channels, stats.steps) == ("ring", 2, 2)
            assert min(stats.segments, stats.kernel_launches) > 0

    with hub(2) as url:
        forked(2, lambda index: rank_main(url, index))


def test_the_deadline_of_joining_names_the_late_rank():
    def rank_main(url, rank):
        with webccl.Group.join(url, rank=rank, deadline=None if rank else 0.1) as group:
            work = group.background.receive(np.ones(1), 0) if rank else group.background.barrier()
            with pytest.raises(webccl.Error) as caught:
                work.wait(idle=True)
            assert (caught.value.kind, caught.value.rank) == ("Deadline", 1)

    with hub(2) as url:
        forked(2, lambda rank: rank_main(url, rank))


def test_options_override_the_environment(monkeypatch):
    def rank_main(_):
        with webccl.Elastic.from_env(algorithm="direct", steps=5) as elastic:
            assert (elastic.rank, elastic.size, elastic.steps) == (0, 1, 5)
            assert (elastic.group.algorithm, elastic.group.roster[0].name) == ("direct", "kept")

    monkeypatch.setenv("WEBCCL_ALGORITHM", "ring")
    monkeypatch.setenv("WEBCCL_NAME", "kept")
    forked(1, rank_main)


def test_bad_options_of_joining_are_refused():
    for name in ["nmae", "steps"]:
        with pytest.raises(TypeError, match=f'cannot have "{name}"'):
            webccl.Group.from_env(**{name: None})
    for options, cause in [
        ({"reproducible": "no"}, "`reproducible` must be true or false"),
        ({"kernels": "gpu"}, "`kernels` must be one of host, device"),
        ({"rank": -1}, "`rank` must be a whole number"),
        ({"size": 2}, "with no hub"),
    ]:
        with fails("Setup", cause):
            webccl.Group.from_env(**options)


@on_ranks(2)
def test_options_take_numpys_numbers_and_refuse_nonsense(group):
    whole = np.zeros(3)
    group.all_gather(np.ones(1 + group.rank), whole, counts=np.array([1, 2]), deadline=np.float32(60))
    group.broadcast(whole, np.int64(1))
    assert list(whole) == [1, 1, 1]
    with fails("Refused", "all-reduce takes no `root`"):
        group.all_reduce(whole, root=1)
    with fails("Refused", "needs a GPU buffer"):
        group.all_reduce(whole, webccl.CustomOp("first", "fn combine(a: T, b: T) -> T { return a; }"))
    with pytest.raises(ValueError, match="positive number of seconds"):
        group.set_deadline(-1)
    assert group.barrier().call == 5


def test_statistics_have_the_fields_that_their_type_declares():
    """The Rust suite compares that type with core's."""
    stub = ast.parse(Path(webccl.__file__).with_name("_native.pyi").read_text())
    [stats] = [node for node in stub.body if getattr(node, "name", None) == "Stats"]
    assert {field.name for field in stats.body} == {name for name in dir(webccl.Stats) if name[0] != "_"}
