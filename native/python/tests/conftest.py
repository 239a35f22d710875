import pytest

pytest.register_assert_rewrite("harness")


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    """Keeps the token file out of the user's home, Gloo on loopback, and GPUs out of the way."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
