"""Collective communication on numpy arrays and torch tensors, with browser tabs as ranks.

    with webccl.Group.from_env() as group:
        group.all_reduce(array, op="sum")

`webccl.torch` has the back end for `torch.distributed`.
"""

from ._arrays import Arrays
from ._calls import Calls, Op, Options, Wire, Work
from ._elastic import Elastic, Reduced
from ._group import Group, Member, Waits
from ._native import VERSION, Error, Stats

__all__ = [
    "Arrays",
    "Calls",
    "Elastic",
    "Error",
    "Group",
    "Member",
    "Op",
    "Options",
    "Reduced",
    "Stats",
    "Waits",
    "Wire",
    "Work",
]
__version__ = VERSION
