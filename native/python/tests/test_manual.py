"""The manual's Python samples, each on two ranks. test_wheel.py runs the README's."""

import re
import sys

import pytest

from harness import BIN, ROOT, free_port, run

# What a sample may use without making it.
NAMES = """
import numpy, torch, webccl
array, weights, tensor, rate = numpy.ones(4), numpy.ones(4), torch.ones(4), 0.01
compute, compute_something_else = numpy.copy, lambda: None
"""

SAMPLES = {
    f"{page.stem}-{index}": code
    for page in sorted((ROOT / "docs").glob("*.md"))
    for index, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name):
    program = SAMPLES[name] if "import " in SAMPLES[name] else NAMES + SAMPLES[name]
    store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    assert "Traceback" not in run(
        BIN / "webccl", "run", "-n", 2, "--", sys.executable, "-c", program, **store
    )
