"""Arrays of every layout, from numpy and from torch."""

import random
import resource
import sys

import numpy as np
import torch
from numpy.testing import assert_array_equal as assert_equal

from harness import fails, on_ranks


@on_ranks(3)
def test_one_column_of_a_matrix(group):
    for library in [np, torch]:
        matrix = library.arange(12.0).reshape(4, 3) + group.rank
        expected = np.asarray(matrix).copy()
        expected[:, 1] = [6, 15, 24, 33]
        group.all_reduce(matrix[:, 1])
        assert_equal(np.asarray(matrix), expected)


@on_ranks(2)
def test_random_views_match_numpy(group):
    """The ranks' views hold the same elements in row-major order, but lie differently in memory."""
    shapes, layouts = random.Random(0), random.Random(1 + group.rank)
    for case in range(150):
        shape = [shapes.choice([0, 1, 2, 3, 5, 7]) for _ in range(shapes.randrange(5))]
        if case % 50 == 0:
            shape = [301, 67, 29]  # Several segments, which end inside runs.
        order = layouts.sample(range(len(shape)), len(shape))
        steps = [layouts.choice([1, 1, 2, -1, -2]) for _ in shape]
        index = (*(slice(None, None, step) for step in steps), ...)
        memory = np.full([shape[axis] * abs(steps[axis]) for axis in order], -1, shapes.choice(["i2", "f8"]))
        expected = memory.copy()
        view, expected_view = (
            array.transpose(np.argsort(order).tolist())[index] for array in (memory, expected)
        )
        values = np.arange(view.size).reshape(shape) % 1000
        view[...], expected_view[...] = values * (group.rank + 1), values * 3
        group.all_reduce(view)
        assert_equal(memory, expected, f"case {case}")


@on_ranks(2)
def test_torch_views_and_types(group):
    rank = group.rank
    images = torch.arange(24.0).view(1, 2, 3, 4)
    own = images.clone(memory_format=[torch.contiguous_format, torch.channels_last][rank])
    group.all_reduce(own)
    assert own.equal(images * 2)

    parameter = torch.nn.Parameter(torch.full([3], [256, 2][rank], dtype=torch.bfloat16))
    group.all_reduce(parameter)
    assert parameter.tolist() == [258] * 3

    negated = torch.tensor([1 + 2j]).conj().imag
    group.all_reduce(negated if rank == 0 else torch.tensor([5.0]))
    assert negated.tolist() == [[3], [-2]][rank]

    total = torch.empty(4)
    group.all_reduce(torch.ones(1).expand(4), out=total)
    assert total.tolist() == [2] * 4

    freed = torch.ones(8)[4:]
    freed.untyped_storage().resize_(0)
    for tensor, cause in [
        (torch.ones(1).expand(4), "share memory"),
        (freed, "no storage"),
        (torch.ones(2, device="meta"), "meta tensor"),
        (torch.ones(2).to_sparse(), "[Ss]parse"),
    ]:
        with fails("Refused", cause):
            group.all_reduce(tensor)


@on_ranks(2)
def test_tensors_on_other_devices_are_staged(group):
    import torch._lazy.ts_backend

    torch._lazy.ts_backend.init()
    tensor = torch.ones(3).to("lazy")
    group.all_reduce(tensor)
    group.background.all_reduce(tensor).wait()
    assert (tensor.device.type, tensor.cpu().tolist()) == ("lazy", [4] * 3)


@on_ranks(2)
def test_read_only_arrays_are_inputs_only(group):
    frozen = np.arange(6.0)
    frozen.flags.writeable = False
    for array in [frozen, frozen[::2], np.broadcast_to(1.0, 3), b"bytes", [np.ones(1), frozen]]:
        with fails("Refused", "read-only"):
            group.all_reduce(array)
    assert_equal(frozen, np.arange(6))

    out = np.empty(9)
    group.all_reduce([frozen, frozen[::2]], out=out)
    assert_equal(out, [0, 2, 4, 6, 8, 10, 0, 4, 8])
    group.broadcast(frozen[::2] if group.rank == 0 else out[:3])
    assert_equal(out[:3], [0, 2, 4])


@on_ranks(2)
def test_inputs_may_overlap_outputs(group):
    rank = group.rank
    values = np.arange(6.0)
    group.all_reduce(values[:5], out=values[1:])
    assert_equal(values, [0, 0, 2, 4, 6, 8])
    for share in [rank, 1 - rank]:
        whole = np.arange(4.0).reshape(2, 2) + 10 * rank
        group.reduce_scatter(whole, whole[share])
        assert_equal(whole[share], [[10, 12], [14, 16]][rank])
        assert_equal(whole[1 - share], np.arange(4).reshape(2, 2)[1 - share] + 10 * rank)
        group.all_gather(whole[share], whole)
        assert_equal(whole, [[10, 12], [14, 16]])
    group.all_to_all(whole, whole)
    assert_equal(whole, [[[10, 12], [14, 16]][rank]] * 2)


@on_ranks(2)
def test_arrays_are_not_copied(group):
    def peak():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    whole = np.ones((2, 16 << 20))
    before = peak()
    group.all_reduce(whole)
    group.all_reduce(torch.from_numpy(whole))
    group.all_reduce(whole.reshape(-1, 2048)[:, :1024])
    group.all_gather(whole[group.rank], whole)
    group.reduce_scatter(whole, whole[group.rank])
    assert peak() - before < 64 << 20
    assert whole[group.rank, [0, -1]].tolist() == [16, 8]
