"""What saturates first as env runners are added: python benchmarks/experiments/saturation.py

The server has our batching, and a translator that only sleeps, for as long for any batch. It has
one local node, and the runners have two more. Each runner is a thread that steps a real vector env
through the real client, as 64 of RLlib's processes would not fit in memory.
"""

import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from simultrans.cluster.session import environment, private_environment, scratch_home
from simultrans.nmt.interface import END, Answer, Candidate, Request, Scalars
from simultrans.nmt.model import ModelInfo

BATCH_SECONDS = 0.1
SECONDS = 8
ENVS = 32
PROCESSES = 2


class Sleeper:
    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        time.sleep(BATCH_SECONDS)
        answers = []
        for request in requests:
            rest = len(request.source) - 1 - len(request.target) if END in request.source else 1
            words = [Candidate("Wort", (len(request.target) + i,), 0.5) for i in range(rest)]
            answers.append(Answer(words, Scalars(*[0.5] * len(Scalars._fields))))
        return answers


class Server:
    def __init__(self) -> None:
        from simultrans.nmt.remote.batcher import GPU_PATIENCE, Batcher

        self.batcher = Batcher(Sleeper(), patience=GPU_PATIENCE)  # type: ignore[arg-type]

    def join(self, spread: bool) -> tuple[ModelInfo, int]:
        return ModelInfo("stand-in", "en-de", "", "word", "word", 8, 8), 0

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return self.batcher.ask(requests)

    def counts(self) -> tuple[float, int, int]:
        return time.process_time(), self.batcher.calls, self.batcher.batches


class Runners:
    def __init__(self) -> None:
        self.envs: list[Any] = []

    def have(self, count: int) -> None:
        import gymnasium

        while len(self.envs) < count:
            self.envs.append(gymnasium.make_vec("simultrans:SimulTrans-v0", ENVS, server="pool"))
            self.envs[-1].reset(seed=len(self.envs))

    def play(self) -> tuple[float, int, float]:
        """Steps a second, the steps, and their CPU seconds."""

        def run(env: Any) -> int:
            steps = 0
            while time.monotonic() - started < SECONDS:
                env.step(env.action_space.sample())
                steps += ENVS
            return steps

        started, cpu = time.monotonic(), time.process_time()
        with ThreadPoolExecutor(max(len(self.envs), 1)) as threads:
            steps = sum(threads.map(run, self.envs))
        return steps / max(time.monotonic() - started, SECONDS), steps, time.process_time() - cpu


def measure() -> None:
    import numpy as np
    import ray

    from simultrans.nmt.server import MOST_CALLERS

    options = {"name": "pool/0", "namespace": "simultrans", "max_concurrency": MOST_CALLERS}
    server = ray.remote(Server).options(num_cpus=0, resources={"server": 1}, **options).remote()
    ray.get(server.counts.remote())
    hosts = [ray.remote(Runners).options(num_cpus=1).remote() for _ in range(PROCESSES)]
    print("runners  steps/s  over one  calls/batch  server µs/step  runners µs/step")
    speeds = []
    for count in (1, 4, 16, 32, 64):
        ray.get([h.have.remote(len(range(i, count, PROCESSES))) for i, h in enumerate(hosts)])
        before = np.array(ray.get(server.counts.remote()))
        speed, steps, own = np.sum(ray.get([host.play.remote() for host in hosts]), axis=0)
        cpu, calls, batches = ray.get(server.counts.remote()) - before
        speeds.append(speed)
        print(
            f"{count:7} {speed:8.0f} {speed / speeds[0]:9.1f} {calls / batches:12.1f} "
            f"{1e6 * cpu / steps:15.0f} {1e6 * own / steps:16.0f}"
        )


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as home,
        environment(private_environment() | scratch_home(Path(home))),
    ):
        import ray
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for node in ({"num_cpus": 0, "resources": {"server": 1}}, *[{"num_cpus": 1}] * 2):
                cluster.add_node(object_store_memory=200 << 20, include_dashboard=False, **node)
            ray.init(cluster.address, log_to_driver=False)
            measure()
        finally:
            ray.shutdown()
            cluster.shutdown()
