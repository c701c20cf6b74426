"""The policy network as an RLModule, for DQN and for the policy-gradient learners."""

from typing import Any

import safetensors.torch
import torch
from ray.rllib.algorithms.dqn.dqn_learner import QF_NEXT_PREDS, QF_PREDS, QF_TARGET_NEXT_PREDS
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.rl_module.apis import QNetAPI, TargetNetworkAPI, ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from simultrans.models.networks import ModuleNetwork, policy_network
from simultrans.models.policy import RL_MODULE, Network, PolicyShape
from simultrans.trainers.algorithm import TensorBatch


class _NetworkModule(TorchRLModule):
    def setup(self) -> None:
        shape = PolicyShape(**self.model_config["shape"])
        self.network = policy_network(shape, self.model_config.get("code", {}))
        if start := self.model_config.get("start"):
            self.network.load_state_dict(safetensors.torch.load(start), strict=False)


def network_of(module: Any, config: Any) -> Network:
    """What gives a module's scores, whether the module is ours or the user's."""
    if isinstance(module, _NetworkModule):
        return module.network
    own = {"network": RL_MODULE, "spoken_column": 0}
    return ModuleNetwork(PolicyShape(**config.model_config["shape"] | own), module)


class ActorModule(_NetworkModule, ValueFunctionAPI):
    """Scores are the logits of a distribution over actions."""

    def _forward(self, batch: TensorBatch, **kwargs: Any) -> TensorBatch:
        return {Columns.ACTION_DIST_INPUTS: self.network(batch[Columns.OBS])[0]}

    def _forward_train(self, batch: TensorBatch, **kwargs: Any) -> TensorBatch:
        scores, values = self.network(batch[Columns.OBS])
        return {Columns.ACTION_DIST_INPUTS: scores, Columns.VF_PREDS: values}

    def compute_values(self, batch: TensorBatch, embeddings: Any = None) -> Tensor:
        return self.network(batch[Columns.OBS])[1]


class QModule(_NetworkModule, QNetAPI, TargetNetworkAPI):
    """Scores are Q-values, or with `dueling` their advantages over the state's value."""

    def _q_values(self, network: Network, observations: Tensor) -> Tensor:
        scores, values = network(observations.float())
        if not self.model_config["dueling"]:
            return scores
        # Over the mean, a state where the greedy rule is very sure would start out looking
        # valuable, and the policy would learn to seek such states by waiting.
        # A barred action would swamp the mean.
        uneven = network.shape.rule_weight or network.shape.spoken_column
        centre = scores.amax if uneven else scores.mean
        return values[:, None] + scores - centre(dim=1, keepdim=True)

    def _forward(self, batch: TensorBatch, **kwargs: Any) -> TensorBatch:
        return {Columns.ACTIONS: self._q_values(self.network, batch[Columns.OBS]).argmax(dim=1)}

    def _forward_train(self, batch: TensorBatch, **kwargs: Any) -> TensorBatch:
        outputs = self.compute_q_values(batch)
        with torch.no_grad():
            following = {Columns.OBS: batch[Columns.NEXT_OBS].float()}
            outputs[QF_TARGET_NEXT_PREDS] = self.forward_target(following)[QF_PREDS]
            if self.model_config["double_q"]:
                outputs[QF_NEXT_PREDS] = self.compute_q_values(following)[QF_PREDS]
        return outputs

    def compute_q_values(self, batch: TensorBatch) -> TensorBatch:
        return {QF_PREDS: self._q_values(self.network, batch[Columns.OBS])}

    def make_target_networks(self) -> None:
        self.target_network = make_target_network(self.network)

    def get_target_network_pairs(self) -> list[tuple[Network, Network]]:
        return [(self.network, self.target_network)]

    def forward_target(self, batch: TensorBatch) -> TensorBatch:
        return {QF_PREDS: self._q_values(self.target_network, batch[Columns.OBS])}
