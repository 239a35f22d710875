"""Collective communication on numpy arrays and torch tensors, with browser tabs as ranks.

    with webccl.Group.from_env() as group:
        group.all_reduce(array, op="sum")

`webccl.torch` has the back end for `torch.distributed`.
"""

from ._arrays import Arrays
from ._calls import Calls, Work
from ._elastic import Elastic, Reduced
from ._group import Group, Member, Waits
from ._native import VERSION, Error, Stats
from ._options import CustomOp, ElasticOptions, JoinOptions, Op, Options, Wire

__all__ = [
    "Arrays",
    "Calls",
    "CustomOp",
    "Elastic",
    "ElasticOptions",
    "Error",
    "Group",
    "JoinOptions",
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
