"""The types of operations and options. The native module checks their values."""

from typing import Literal, NamedTuple, TypeAlias, TypedDict


class CustomOp(NamedTuple):
    """An associative and commutative operation of your own, for CUDA tensors. Ranks compare its name only."""

    name: str
    wgsl: str
    """Defines `fn combine(a: T, b: T) -> T`."""


Op: TypeAlias = Literal["sum", "prod", "min", "max", "avg", "and", "or", "xor"] | CustomOp
Wire: TypeAlias = Literal["exact", "bf16", "int8"]


class Options(TypedDict, total=False):
    """What any call takes besides its own arguments."""

    algorithm: str | None
    """Overrides the planner's choice, as do `channels`. All ranks must give the same."""
    channels: int | None
    deadline: float | None
    """Seconds after which the group fails, with an error that names the late ranks."""
    wire: Wire | None
    """Lossy compression of floats in transit."""
    scale: float | None
    """Multiplies a sum of floats once, before it is rounded."""


class JoinOptions(TypedDict, total=False):
    """How a rank joins. With `from_env`, these override what the environment says."""

    name: str | None
    """What the other ranks see in their roster. By default it is the machine's name."""
    rank: int | None
    """By default the hub picks a free one."""
    size: int | None
    """The size that the group must have."""
    deadline: float | None
    """The seconds that any one call may take. By default there is no limit."""
    insecure: bool | None
    """Allows plain text beyond this machine, where the hub's address is `http`."""
    kernels: Literal["host", "device"] | None
    """Forces where CUDA tensors are reduced."""
    algorithm: str | None
    """Forces an algorithm for the whole group."""
    channels: int | None
    """Forces the number of rings."""
    reproducible: bool | None
    """Makes results independent of the links and machines."""


class ElasticOptions(JoinOptions, total=False):
    """How a member of an elastic group joins."""

    source: bool | None
    """Names this founder the one whose state the group starts from."""
    steps: int | None
    """The step that this rank's state is from. The group counts on from its source's."""
