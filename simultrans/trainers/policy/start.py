"""What a run over dense targets starts from: its grids, and the weights that they teach."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from simultrans.data.sentences import Sentences
from simultrans.envs import passages as spoken
from simultrans.envs.labels import Arrival, Grid, label
from simultrans.errors import UserError
from simultrans.models.pacing import Estimator, PacingNetwork
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.policies.features.live import SEEN
from simultrans.policies.learned import LearnedPolicy
from simultrans.policies.specs import shipped
from simultrans.trainers import shards
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.settings import PolicySettings

_LONGEST_LABELLED = 60  # Labelling costs the square of a sentence's length.
_VALIDATION_SHARE = 8  # At most one passage in this many is set aside.


class Start(NamedTuple):
    grid: Grid | None
    weights: dict[str, Tensor]  # The estimator's, and the pacing's if it can go on from those.
    passages: Sequence[spoken.Passage] = ()  # To validate on.

    @property
    def is_policy(self) -> bool:
        return "scores.weight" in self.weights


def _text(
    settings: PolicySettings, translator: RemoteTranslator, train: Sentences
) -> list[Arrival]:
    sources = [s[:_LONGEST_LABELLED] for s in train.split_sources(translator.info.source_unit) if s]
    return list(map(Arrival.of_text, sources[: settings.dense_sentences]))


def prepare_start(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    folder: Path,
    passages: Sequence[spoken.Passage] = (),
    more: Sequence[Grid] = (),
) -> Start:
    """For `features=live`. The grids are kept in `folder`, and `more` are played beside them."""
    translator = RemoteTranslator(server, settings.server_timeout)
    count = min(len(passages) // _VALIDATION_SHARE, settings.validation_sentences // 2)
    held = passages[:count]
    passages = passages[count:]
    grids = list(more)
    info = translator.info.with_ending(settings.ending)
    timeout = dense.SHARD * settings.server_timeout  # A shard is many passes of the model.
    labellers = shards.on_servers(partial(label, ending=info.ending), server, timeout)
    live = spoken.listening_session(translator) if passages else None
    heard = [s for p in passages if live for s in spoken.sources(live, p)]
    for sources in (_text(settings, translator, train), heard):
        if sources := [s for s in sources if len(s.final) <= _LONGEST_LABELLED]:
            grids.append(dense.labelled(labellers, sources, folder, info))

    torch.manual_seed(settings.seed)
    earlier = None if settings.dense_start == "scratch" else _earlier(settings.dense_start)
    estimator = Estimator(len(SEEN))
    weights = earlier.network.state_dict() if earlier else {}
    estimator.load_state_dict({k.removeprefix("support."): v for k, v in weights.items()}, False)
    grid = Grid.join(grids) if grids else None
    if grid:
        dense.fit_support(estimator, grid, settings.seed, fresh=earlier is None)
    # A Q-value is no logit, so only the same learner can go on from a pacing.
    alike = earlier and (earlier.training["settings"]["learner"], earlier.network.shape.layers)
    if alike != (settings.learner, settings.layers):
        weights = {}
    return Start(grid, weights | estimator.state_dict(prefix="support."), held)


def _earlier(name: str) -> LearnedPolicy:
    policy = shipped() if name == "auto" else LearnedPolicy.load(Path(name))
    if not isinstance(policy.network, PacingNetwork):
        raise UserError(f"dense_start needs a policy with features=live, and {name} is none.")
    return policy
