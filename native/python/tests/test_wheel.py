import os
import re
import sys
from importlib.metadata import version

from harness import ROOT, need, run, skip


def test_the_wheel_runs_the_readmes_lines_in_a_fresh_environment(tmp_path):
    wheel = os.environ.get("WEBCCL_WHEEL") or skip("WEBCCL_WHEEL names no wheel; scripts/test-python sets it")
    uv, fresh = need("uv"), tmp_path / "fresh/bin"
    run(uv, "venv", "--python", sys.executable, fresh.parent, cwd=tmp_path)

    def install(*arguments):
        run(uv, "pip", "install", "--python", fresh / "python", *arguments, cwd=tmp_path)

    with_numpy, with_torch = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "with_numpy.py").write_text(with_numpy + "assert array.tolist() == [2] * 4")
    (tmp_path / "with_torch.py").write_text(with_torch + "assert tensor.tolist() == [2] * 4")

    install(wheel)
    run(fresh / "webccl", "run", "-n", 2, "--", fresh / "python", "with_numpy.py", cwd=tmp_path)

    (tmp_path / "excluded").write_text("triton")
    install("--excludes", "excluded", f"torch=={version('torch')}")
    run(
        fresh / "torchrun",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
        "--nproc-per-node",
        2,
        "with_torch.py",
        cwd=tmp_path,
    )
