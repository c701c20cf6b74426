"""The weights that our network for `features=live` starts from."""

import ray
import torch
from torch import Tensor

from simultrans.models.pacing import Estimator, PacingNetwork
from simultrans.models.policy import PolicyShape
from simultrans.policies.features.live import SEEN
from simultrans.policies.learned import shareable
from simultrans.trainers.policy import dense
from simultrans.trainers.policy.prepare import Earlier, Prepared
from simultrans.trainers.policy.settings import PolicySettings

_INPUT_LAYERS = ("support.0.weight", "trunk.0.weight")  # Their last columns are a plug-in's.


def goes_on(settings: PolicySettings, earlier: Earlier | None) -> bool:
    """Whether the run starts as a whole policy. A Q-value is no logit, so only the same learner
    can go on from a pacing."""
    alike = settings.learner, settings.layers
    return earlier is not None and (earlier.learner, earlier.layers) == alike


def start_weights(
    settings: PolicySettings, shape: PolicyShape, prepared: Prepared
) -> dict[str, Tensor]:
    """The estimator's, taught by the grids, and the pacing's if it can go on from those."""
    earlier = prepared.earlier
    weights = dict(earlier.weights) if earlier else {}
    if earlier and earlier.features != shareable(settings.task)["features"]:
        plain = shape.model_copy(
            update={"own_size": 0, "scalar_size": shape.scalar_size - shape.own_size}
        )
        usual = PacingNetwork(plain).state_dict()
        for name in _INPUT_LAYERS:  # New features start with no effect.
            known = weights[name][:, : usual[name].shape[1]]
            weights[name] = torch.nn.functional.pad(known, (0, shape.own_size))
    torch.manual_seed(settings.seed)
    estimator = Estimator(len(SEEN) + shape.own_size)
    estimator.load_state_dict({k.removeprefix("support."): v for k, v in weights.items()}, False)
    if prepared.table:
        table = ray.get(prepared.table.stored)
        dense.fit_support(estimator, table, settings.seed, fresh=earlier is None)
    return (weights if goes_on(settings, earlier) else {}) | estimator.state_dict(prefix="support.")
