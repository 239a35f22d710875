import json
import os
import re
import shutil
import sys

import pytest

from harness import BIN, PYTHON, Process, need, run

DIGITS = PYTHON / "examples/digits"


def tab(url, profile):
    chromium = need(os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", f"--user-data-dir={profile}"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    return Process(chromium, *flags, *["--no-sandbox"] * (os.geteuid() == 0), url)


def test_training_goes_on_while_tabs_come_and_go(tmp_path):
    launch = [BIN / "webccl", "run", "-n", 2, "--page", "page", "--"]
    with Process(*launch, sys.executable, "train.py", "--tabs", 2, "--pause", 0.005, cwd=DIGITS) as training:
        url = training.line_with("http").split()[-1]
        training.line_with("on 2 ranks")
        with tab(url, tmp_path / "first"):
            training.line_with("joined")
            training.line_with("on 3 ranks")
        training.line_with("left")
        with tab(url, tmp_path / "second"):
            training.line_with("joined")
            training.line_with("weights are identical on process, process, tab")
            accuracy = float(re.search(r"([\d.]+)%", training.line_with("held-out accuracy"))[1])
            assert training.wait() == 0
        print(training.output)
        assert accuracy >= 95


def test_the_page_computes_torchs_gradient(tmp_path):
    """Training would survive a tab's wrong gradient, so it is checked here."""
    in_torch = """
import json, torch, train
torch.manual_seed(0)
weights, image = torch.randn(sum(train.LAYERS)) / 8, torch.rand(1, train.PIXELS)
update = train.gradient_and_loss(weights, image, torch.tensor([7]))
print(json.dumps([weights.tolist(), image[0].tolist(), update.tolist()]))
"""
    weights, image, expected = json.loads(run(sys.executable, "-Bc", in_torch, cwd=DIGITS))
    shutil.copy(DIGITS / "page/model.js", tmp_path / "model.mjs")
    (tmp_path / "main.mjs").write_text(f"""
import {{ addGradientAndLoss, WEIGHTS }} from "./model.mjs";
const update = new Float32Array(WEIGHTS + 1);
addGradientAndLoss(update, 1, new Float32Array({weights}), new Float32Array({image}), 7);
console.log(JSON.stringify([...update]));
""")
    assert json.loads(run(need("node"), tmp_path / "main.mjs")) == pytest.approx(expected, abs=1e-5)
