"""Starting a private local Ray, or joining a cluster."""

import logging
import math
import os
import secrets
import signal
import site
import sys
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from simultrans.cluster.placement import Need, await_free, check_fits, cluster_nodes
from simultrans.errors import UserError

# Ray reads its token once per process, so successive local clusters share one.
_TOKEN = secrets.token_hex(32)
_OBJECT_STORE_BYTES = 512 << 20
_SPARE_CPUS = 6


def usable_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def private_environment() -> dict[str, str]:
    """For the driver and all of Ray's processes: loopback only, a token, no usage statistics."""
    return {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name, this binds Ray to loopback.
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": _TOKEN,  # Given one, Ray writes none into ~/.ray.
        "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program starves the workers.
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }


def scratch_home(folder: Path) -> dict[str, str]:
    """The environment that makes `folder` the home of Ray's processes.

    Unless its home holds a cluster config, Ray's dashboard process asks the cloud metadata
    addresses where it runs, even with usage statistics off. Caches stay where the user has them.
    """
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(folder),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "PYTHONUSERBASE": site.getuserbase(),
    }


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {key: os.environ.get(key) for key in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for key, value in before.items():
            if value is None:
                os.environ.pop(key, None)
            else:
                os.environ[key] = value


@contextmanager
def ray_session(
    address: str | None = None, cpus: int = 1, worker_logs: bool = False, needs: Sequence[Need] = ()
) -> Iterator[None]:
    """Run the body with Ray connected, and room for `needs`, or else for `cpus` CPUs.

    Joins `address` or $RAY_ADDRESS (which `ray job submit` sets). With neither, starts a local Ray
    and ends it afterwards. A Ray that this process is already connected to is left as it is.
    """
    address = address or os.environ.get("RAY_ADDRESS")
    needs = needs or [Need("env runners or workers", cpus, 1)]
    wanted = math.ceil(sum(need.number * need.cpus for need in needs))
    local = address in (None, "", "local")
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    with ExitStack() as stack:
        if local and not connected:
            stack.enter_context(environment(private_environment()))
        import ray

        if not connected:
            on_sigterm = signal.getsignal(signal.SIGTERM)
            options = {"logging_level": logging.ERROR, "log_to_driver": worker_logs}
            if local:
                home = stack.enter_context(tempfile.TemporaryDirectory(prefix="simultrans-home-"))
                # Ray reads this setting on import, which may have come before us.
                ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
                stack.callback(ray.shutdown)
                with environment(scratch_home(Path(home))):
                    ray.init(
                        "local",
                        # Our processes mostly take turns, so a few more than the cores will do.
                        num_cpus=max(min(wanted, usable_cpus() + _SPARE_CPUS), usable_cpus()),
                        include_dashboard=False,
                        object_store_memory=_OBJECT_STORE_BYTES,
                        **options,
                    )
            else:
                try:
                    ray.init(address, **options)
                except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                    raise UserError(
                        f"Cannot join the Ray cluster at {address}: {str(error).splitlines()[0]} "
                        "Check the address and the token, or unset --address and RAY_ADDRESS."
                    ) from None
                stack.callback(ray.shutdown)
            # Ray's own handler prints a stack dump, as if the process had crashed.
            if callable(on_sigterm) and threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_sigterm)
        check_fits(needs, cluster_nodes())
        if not local:
            await_free(needs)
        yield
