"""The Ray that a command starts for itself: private while it runs, and gone afterwards."""

import contextlib
import ipaddress
import os
import signal
import subprocess
import time
from pathlib import Path

import psutil
import pytest
import toy

from simultrans.checkpoints import checkpoints


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def listening(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return [c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    return []


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@pytest.fixture
def home(tmp_path):
    """The user's home. It has a cluster config too, so that if the product failed to supply one,
    this test would fail without Ray asking any metadata address."""
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "ray_bootstrap_config.yaml").write_text("{}\n")
    return tmp_path / "home"


@pytest.mark.slow
def test_private_then_interrupted_then_resumed(toy_model, toy_corpus, home, tmp_path):
    arguments = ["train-policy", "--model", toy_model, "--corpus", toy_corpus.folder]
    arguments += ["--out", tmp_path / "run", "steps=4000", "validate_every=1000"]
    arguments += ["envs_per_runner=32", "validation_sentences=10"]
    environment = {k: v for k, v in os.environ.items() if not k.startswith("RAY_")}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    options = {"env": environment, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and would pass that on.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)

    with subprocess.Popen(toy.command(*arguments), start_new_session=True, **options) as driver:
        try:
            wait_for(
                lambda: checkpoints(tmp_path / "run/checkpoints/dqn") or driver.poll() is not None
            )
            assert driver.poll() is None, driver.stderr.read()
            family = psutil.Process(driver.pid).children(recursive=True)
            titles = {process: " ".join(process.cmdline()) for process in family}
            assert any("ray::NMTServer" in title for title in titles.values())
            assert any("ray::ArrayEnvRunner" in title for title in titles.values())

            addresses = [ip for p in (psutil.Process(driver.pid), *family) for ip in listening(p)]
            assert len(addresses) > 3 and all(map(is_loopback, addresses)), addresses
            # Workers overwrite their environment with their title; they inherit the raylet's.
            services = [
                p
                for p, t in titles.items()
                if p.name() in ("raylet", "gcs_server") or "dashboard.py" in t
            ]
            assert len(services) >= 3
            for given in (process.environ() for process in services):
                assert given["RAY_USAGE_STATS_ENABLED"] == "0"
                assert given["RAY_AUTH_MODE"] == "token" and len(given["RAY_AUTH_TOKEN"]) >= 32
                scratch = Path(given["HOME"])
                assert (
                    scratch != home
                    and (scratch / "ray_bootstrap_config.yaml").read_text().strip() == "{}"
                )
        finally:
            os.killpg(driver.pid, signal.SIGINT)  # As a terminal does on Ctrl-C.
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode != 0 and not toy.survivors(family) and not scratch.exists()

    with subprocess.Popen(toy.command(*arguments), **options) as driver:
        for line in ("Starting Ray", "Starting 1 NMT server", "steps on the real env"):
            assert line in driver.stderr.readline()
        assert "resuming from step" in driver.stderr.readline()
        family = psutil.Process(driver.pid).children(recursive=True)
        assert "Traceback" not in driver.stderr.read()
    assert driver.returncode == 0 and not toy.survivors(family)
    assert (tmp_path / "run/policies/dqn/policy.safetensors").exists()
    assert [path.name for path in home.rglob("*")] == ["ray_bootstrap_config.yaml"]


@pytest.mark.slow
def test_sigterm_ends_the_command_and_its_ray_quietly(toy_model, toy_corpus, tmp_path):
    arguments = ["train-policy", "--model", toy_model, "--corpus", toy_corpus.folder]
    arguments += ["--out", tmp_path, "validate_every=500", "envs_per_runner=16", "env_runners=0"]
    with subprocess.Popen(toy.command(*arguments), stderr=subprocess.PIPE, text=True) as driver:
        try:
            wait_for(lambda: checkpoints(tmp_path / "checkpoints/dqn"))
            family = psutil.Process(driver.pid).children(recursive=True)
        finally:
            driver.terminate()
        said = driver.stderr.read()
    assert "Traceback" not in said and "SIGTERM" not in said
    assert driver.returncode == 128 + signal.SIGTERM and not toy.survivors(family)
