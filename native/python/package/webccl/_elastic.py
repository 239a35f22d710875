from typing import NamedTuple, Self, Unpack

from . import _native
from ._arrays import Arrays, describe
from ._calls import in_place_or, prepare
from ._closing import Closing, Membership, finish_leaving
from ._group import Group, Member
from ._native import Stats
from ._options import ElasticOptions, Op, Options
from ._staging import Staged, write_back


class Reduced(NamedTuple):
    """What an elastic all-reduce did."""

    stats: Stats
    contributors: list[Member]
    """The members whose inputs are in the result."""


class Elastic(Closing):
    """A group that goes on while members join, leave and fail.

    with webccl.Elastic.from_env() as elastic:
        while elastic.steps < 1000:
            elastic.sync(weights)
            gradient = compute(weights)
            elastic.all_reduce(gradient, "avg")
            weights -= rate * gradient
    """

    def __init__(self, native: _native.Elastic) -> None:
        self._native = native
        self._membership = Membership(native.group())

    @classmethod
    def from_env(cls, min_size: int = 1, **options: Unpack[ElasticOptions]) -> Self:
        """Joins the elastic group that the environment names, or with nothing set, makes a group of one."""
        finish_leaving()
        return cls(_native.join_elastic(None, {"min_size": min_size, **options}))

    @classmethod
    def join(cls, url: str, min_size: int = 1, **options: Unpack[ElasticOptions]) -> Self:
        """As `from_env`, for the hub at `url`. A newcomer should call `sync` at once."""
        finish_leaving()
        return cls(_native.join_elastic(url, {"min_size": min_size, **options}))

    @property
    def group(self) -> Group:
        """The present membership, for its ranks and for ordinary calls, which are not retried."""
        return Group(self._native.group())

    @property
    def rank(self) -> int:
        """This member's number in the present membership."""
        return self.group.rank

    @property
    def size(self) -> int:
        """The number of members at present."""
        return self.group.size

    @property
    def steps(self) -> int:
        """The all-reduces that the group has agreed on, counted on from its source's `steps`."""
        return self._native.steps()

    def set_deadline(self, seconds: float | None) -> None:
        """From now on, a member that keeps this one waiting for longer is dropped."""
        self._native.set_deadline(seconds)

    def sync(self, state: Arrays) -> list[Member]:
        """Admits those who wait to join, gives them the oldest member's `state`, and returns them.

        The first time, the founders get the source's. A list may mix types and devices.
        """
        staged: Staged = []
        newcomers = self._native.sync(describe(state, staged))
        write_back(staged)
        return [Member(*member) for member in newcomers]

    def all_reduce(
        self, array: Arrays, op: Op = "sum", *, out: Arrays | None = None, **options: Unpack[Options]
    ) -> Reduced:
        """Combines all members' elements, or none. If members are lost, it tries again with the rest."""
        call, staged = prepare("all-reduce", (0, 1), *in_place_or(array, out), {"op": op, **options})
        stats, contributors = self._native.all_reduce(call)
        write_back(staged)
        return Reduced(stats, [Member(*member) for member in contributors])
