"""The types of numpy and torch as webccl's."""

import functools

_PLAIN = {"bool": "bool", "bfloat16": "bf16"} | {
    f"{kind}{bits}": f"{kind[0]}{bits}" for kind in ("float", "int", "uint") for bits in (8, 16, 32, 64)
}
del _PLAIN["float8"]
_COMPLEX = {"bcomplex32": "bf16", "complex32": "f16", "complex64": "f32", "complex128": "f64"}
_NARROW_FLOATS = {
    "float4_e2m1fn_x2",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e5m3fnu",
    "float8_e8m0fnu",
}


@functools.cache
def type_of(dtype: object) -> tuple[str, str | None]:
    """The type that the elements travel as, and what they stand for if that is something else."""
    name = str(dtype).removeprefix("torch.")
    if name in _PLAIN:
        return _PLAIN[name], None
    if name in _COMPLEX:
        return _COMPLEX[name], "complex"
    if name in _NARROW_FLOATS:
        return "u8", name
    # torch's containers of bits. A quantised tensor is more than its bytes.
    if str(dtype).startswith(("torch.bits", "torch.int", "torch.uint")):
        return "u16" if name == "bits16" else "u8", "opaque"
    raise TypeError(f"arrays of {dtype} are not supported; pass a view of another type")
