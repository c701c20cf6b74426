"""Whether a cluster can run what is asked of it, ever and now. Ray itself would wait for ever."""

import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from simultrans.errors import UserError
from simultrans.progress import say

WAIT_VARIABLE = "SIMULTRANS_WAIT_SECONDS"
_WAIT_SECONDS = 120
_AUTOSCALER_WAIT_SECONDS = 900
_QUIET_SECONDS = 3
_SLACK = 1e-6
_MANY_NODES = 1000  # Stands for an autoscaler's "no limit".


class Need(NamedTuple):
    what: str
    number: int
    cpus: float
    gpus: float = 0.0


class Node(NamedTuple):
    cpus: float
    gpus: float


def cluster_nodes() -> list[Node]:
    """The live nodes, or all that the autoscaler may start."""
    import ray

    config = ray._private.state.state.get_cluster_config()
    resources = [
        group.resources
        for group in (config.node_group_configs if config else ())
        for _ in range(_MANY_NODES if group.max_count < 0 else min(group.max_count, _MANY_NODES))
    ]
    live = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [Node(r.get("CPU", 0), r.get("GPU", 0)) for r in max(live, resources, key=len)]


def check_fits(needs: Sequence[Need], nodes: Sequence[Node]) -> None:
    remedy = "Ask for fewer, or add nodes."
    for kind, name in (("cpus", "CPUs"), ("gpus", "GPUs")):
        asking = [need for need in needs if need.number and getattr(need, kind)]
        wanted = sum(need.number * getattr(need, kind) for need in asking)
        have = sum(getattr(node, kind) for node in nodes)
        if wanted > have + _SLACK:
            terms = " + ".join(f"{n.number} × {getattr(n, kind):g} for {n.what}" for n in asking)
            raise UserError(
                f"This needs {wanted:g} {name} ({terms}), "
                f"and the Ray cluster has {have:g}. {remedy}"
            )
    # The totals can suffice and still be split among nodes, or among GPUs, in the wrong way.
    cpus = [node.cpus for node in nodes]
    gpus = [[1.0] * int(node.gpus) + [node.gpus % 1] for node in nodes]
    for need in sorted(needs, key=lambda need: (need.gpus, need.cpus), reverse=True):
        for placed in range(need.number):
            if not _place(need, cpus, gpus):
                sizes = ", ".join(
                    f"{n.cpus:g} CPUs and {n.gpus:g} GPUs" for n in sorted(set(nodes))
                )
                raise UserError(
                    f"Only {placed} of {need.number} {need.what} fit, at {need.cpus:g} CPUs and "
                    f"{need.gpus:g} GPUs each, on nodes of {sizes}. {remedy}"
                )


def _place(need: Need, cpus: list[float], gpus: list[list[float]]) -> bool:
    """Take the need out of the first node, and the first GPU of it, with room."""
    for node, shares in enumerate(gpus):
        gpu = next((i for i, free in enumerate(shares) if free + _SLACK >= need.gpus), None)
        if cpus[node] + _SLACK >= need.cpus and (gpu is not None or not need.gpus):
            cpus[node] -= need.cpus
            if gpu is not None:
                shares[gpu] -= need.gpus
            return True
    return False


def _free_nodes() -> list[Node]:
    import ray

    free = ray._private.state.available_resources_per_node().values()
    return [Node(resources.get("CPU", 0), resources.get("GPU", 0)) for resources in free]


def _shortage(needs: Sequence[Need]) -> str | None:
    nodes = _free_nodes()
    try:
        check_fits(needs, nodes)
        return None
    except UserError:
        asking = (need for need in needs if need.number and (need.cpus or need.gpus))
        terms = ", ".join(
            f"{n.number} × ({n.cpus:g} CPUs, {n.gpus:g} GPUs) for {n.what}" for n in asking
        )
        cpus, gpus = (sum(side) for side in zip(*nodes, Node(0, 0), strict=True))
        return f"{terms}; {cpus:g} CPUs and {gpus:g} GPUs are free"


def await_free(needs: Sequence[Need]) -> None:
    """Other jobs may hold what the cluster has, and so may this job's own entrypoint."""
    import ray

    if not (shortage := _shortage(needs)):
        return
    grows = len(cluster_nodes()) > len(_free_nodes())
    try:
        usual = _AUTOSCALER_WAIT_SECONDS if grows else _WAIT_SECONDS
        limit = float(os.environ.get(WAIT_VARIABLE, usual))
    except ValueError:
        raise UserError(f"{WAIT_VARIABLE} must be a number of seconds.") from None
    # An autoscaler adds nodes only for what has been asked for.
    bundles = [{"CPU": n.cpus, "GPU": n.gpus} for n in needs for _ in range(n.number)]
    asked = ray.util.placement_group([b for b in bundles if any(b.values())]) if grows else None
    started = time.monotonic()
    told = False
    try:
        while shortage := _shortage(needs):
            if (waited := time.monotonic() - started) > limit:
                raise UserError(
                    f"After {limit:g} s there is still no room for {shortage}. A job holds its "
                    "--entrypoint-num-gpus and --entrypoint-num-cpus for as long as it runs. Ask "
                    f"for fewer, add nodes, or set {WAIT_VARIABLE} to wait longer for other jobs."
                )
            if waited > min(_QUIET_SECONDS, limit / 2) and not told:
                told = True
                say(f"Waiting up to {limit:g} s for room for {shortage}.")
            if asked and asked.wait(0.1):
                ray.util.remove_placement_group(asked)
                asked = None
            time.sleep(0.2)
    finally:
        if asked:
            ray.util.remove_placement_group(asked)
