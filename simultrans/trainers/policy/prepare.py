"""What a run needs from the driver's disk. It is made once, for all seeds and trials alike."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ray
from torch import Tensor

from simultrans.data.sentences import Sentences
from simultrans.envs import passages as spoken
from simultrans.envs.labels import Arrival, Grid, label
from simultrans.envs.table import Table
from simultrans.errors import UserError
from simultrans.files import read_versioned
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.plugins import Code
from simultrans.policies.learned import LearnedPolicy, shareable
from simultrans.policies.specs import shipped
from simultrans.trainers import shards
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.upgrades.digests import stable_digest

_LONGEST_LABELLED = 60  # Labelling costs the square of a sentence's length.
_VALIDATION_SHARE = 8  # At most one passage in this many is set aside.


class Earlier(NamedTuple):
    """The policy that `dense_start` names."""

    weights: dict[str, Tensor]
    features: str
    learner: str
    layers: tuple[int, ...]


class SharedTable(NamedTuple):
    path: Path  # On the driver's node. A checkpoint names this, and holds no grids.
    stored: Any  # Its reference in Ray's object store.


class Prepared(NamedTuple):
    code: Code
    table: SharedTable | None = None
    earlier: Earlier | None = None
    passages: Sequence[spoken.Passage] = ()  # To validate on.


def prepare(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    folder: Path,
    code: Code,
    passages: Sequence[spoken.Passage] = (),
    more: Sequence[Grid] = (),
    tables: dict[str, SharedTable] | None = None,
) -> Prepared:
    """The grids are kept in `folder`, and `more` are played beside them. Runs that are given the
    same `tables` share one wherever they can."""
    if not settings.is_live:
        return Prepared(code)
    translator = RemoteTranslator(server, settings.server_timeout)
    info = translator.info.with_ending(settings.ending)
    count = min(len(passages) // _VALIDATION_SHARE, settings.validation_sentences // 2)
    text = [s[:_LONGEST_LABELLED] for s in train.split_sources(info.source_unit) if s]
    text = text[: settings.dense_sentences]
    # On the real env the grids only teach the estimator, and the reward has no part in that.
    task = settings if settings.env == "grid" else settings.model_copy(update={"reward": "support"})
    plugins = shareable(task.model_dump(include={"features", "reward"}))
    parts = [info.fingerprint, info.ending, text, spoken.digest(passages[count:]), plugins]
    key = stable_digest([*parts, sorted(code.items()) if task.plugins else [], len(more)])[:20]
    tables = {} if tables is None else tables
    if key not in tables and (text or passages or more):
        timeout = dense.SHARD * settings.server_timeout  # A shard is many passes of the model.
        labellers = shards.on_servers(partial(label, ending=info.ending), server, timeout)
        live = spoken.listening_session(translator) if passages else None
        heard = [s for p in passages[count:] if live for s in spoken.sources(live, p)]
        grids = list(more)
        for sources in (list(map(Arrival.of_text, text)), heard):
            if sources := [s for s in sources if len(s.final) <= _LONGEST_LABELLED]:
                grids.append(dense.labelled(labellers, sources, folder, info, bool(task.plugins)))
        table = Table.of(Grid.join(grids), task, code)
        table.save(path := folder.resolve() / "played" / f"{key}.table")
        tables[key] = SharedTable(path, ray.put(table))
    fresh = settings.dense_start == "scratch" or settings.network
    earlier = None if fresh else _earlier(settings.dense_start)
    return Prepared(code, tables.get(key), earlier, passages[:count])


def _earlier(name: str) -> Earlier:
    if name == "auto":
        policy = shipped()
    else:
        shape = read_versioned(Path(name, "policy.json"), "policy")["shape"]
        if shape.get("network") or not shape.get("spoken_column"):
            raise UserError(
                f"dense_start needs a policy with features=live and our network. {name} is none."
            )
        policy = LearnedPolicy.load(Path(name), trust_code=True)  # Only its weights are read.
    learner = policy.training["settings"]["learner"]
    network = policy.network
    return Earlier(network.state_dict(), policy.observer.features, learner, network.shape.layers)
