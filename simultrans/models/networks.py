"""Building a policy's network: one of ours, a user's own, or one around an RLlib module."""

import sys
from typing import Any

import cloudpickle
import torch
from torch import Tensor, nn

from simultrans.errors import UserError
from simultrans.models.pacing import PacingNetwork
from simultrans.models.policy import Network, PolicyNetwork, PolicyShape
from simultrans.models.support import SupportedPolicyNetwork
from simultrans.plugins import Code, blaming, find_plugin, own_file


def network_class(spec: str, code: Code) -> type:
    kind = find_plugin(spec, code)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise UserError(f"'{spec}' must be a subclass of torch.nn.Module, or of TorchRLModule.")
    return kind


class PluggedNetwork(Network):
    def __init__(self, shape: PolicyShape, code: Code) -> None:
        super().__init__(shape)
        size = shape.vector_size + shape.scalar_size
        kind = network_class(shape.network, code)
        with blaming(shape.network):
            self.own = kind(size, shape.actions)
            with torch.no_grad():
                found = self.own.eval()(torch.zeros(3, size))
            shapes = [getattr(each, "shape", None) for each in found]
        if shapes != [(3, shape.actions), (3,)]:
            raise UserError(
                f"'{shape.network}' must return two tensors: scores [batch, {shape.actions}] and "
                "values [batch]."
            )
        self.train()

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return self.own(observations)


class ModuleNetwork(Network):
    """It gives no state values. A module that names its action scores that one 1."""

    def __init__(self, shape: PolicyShape, module: Any) -> None:
        super().__init__(shape)
        if module.is_stateful():
            raise UserError("An RLModule with a recurrent state cannot be used as a policy.")
        self.module = module

    def forward(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        outputs = self.module.forward_inference({"obs": observations})
        scores = outputs.get("action_dist_inputs")
        if scores is None:
            scores = nn.functional.one_hot(outputs["actions"].long(), self.shape.actions).float()
        return scores, scores.new_zeros(len(scores))

    def pickled(self) -> bytes:
        pickle_with_code(type(self.module), cloudpickle)
        return cloudpickle.dumps(self.module)


def pickle_with_code(kind: type, pickler: Any) -> None:
    """From now on a class from the user's own file needs no such file where it is unpickled."""
    module = sys.modules.get(kind.__module__)
    if module and own_file(module) and module.__name__ != "__main__":
        pickler.register_pickle_by_value(module)


def policy_network(shape: PolicyShape, code: Code) -> Network:
    if shape.network:
        return PluggedNetwork(shape, code)
    if shape.spoken_column:
        return PacingNetwork(shape)
    return SupportedPolicyNetwork(shape) if shape.rule_weight else PolicyNetwork(shape)
