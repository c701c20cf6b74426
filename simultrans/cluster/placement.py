"""Whether a cluster can ever run what is asked of it. Ray itself would wait for ever."""

from collections.abc import Sequence
from typing import NamedTuple

from simultrans.errors import UserError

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
    cpus, gpus = [node.cpus for node in nodes], [[1.0] * int(node.gpus) for node in nodes]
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
