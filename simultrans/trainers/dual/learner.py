"""The two translators as RLModules, and the learner that applies both gradients."""

from typing import Any

import torch
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from ray.rllib.core.rl_module.torch import TorchRLModule
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from torch import Tensor, nn

from simultrans.trainers.algorithm import TensorBatch
from simultrans.trainers.dual.gradients import ROLE, teacher_forced, weighted_loss
from simultrans.trainers.dual.settings import DualSettings
from simultrans.trainers.translation.epochs import adamw

FINITE = "finite"
_WARMUP = 0.05
_LOGITS = "logits"


class TranslatorModule(TorchRLModule):
    def setup(self) -> None:
        self.settings = settings = self.model_config["settings"]
        inputs = self.model_config["inputs"]
        pair = self.model_config["pair"]
        self.model = inputs.model(pair, settings.dropout, settings.lora_rank, settings.seed)
        self.network = self.model.network
        self.codec = self.model.codec
        trained = [name for name, values in self.named_parameters() if values.requires_grad]
        self._sent = trained if inputs.pretrained else list(self.state_dict())

    def _forward(self, batch: TensorBatch, **kwargs: Any) -> TensorBatch:
        return {_LOGITS: teacher_forced(self.network, self.codec.start, batch, self.settings)}

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """Only what trains goes to runners and into checkpoints."""
        state = self.state_dict()
        return {name: state[name].cpu().numpy().copy() for name in self._sent}

    def set_state(self, state: dict[str, Any]) -> None:
        self.load_state_dict({name: torch.tensor(state[name]) for name in self._sent}, strict=False)


class DualLearner(TorchLearner):
    """A translator has an optimiser for each of its roles, with the slides' rates γ₁ and γ₂."""

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        module = self.module[module_id]
        settings = module.unwrapped().settings
        parameters = self.get_parameters(module)
        for role, decay in (("forward", 0.0), ("backward", settings.weight_decay)):
            optimizer = (
                adamw(module, decay)
                if settings.optimizer == "adam"
                else torch.optim.SGD(parameters, weight_decay=decay, foreach=True)
            )
            self.register_optimizer(
                module_id=module_id, optimizer_name=role, optimizer=optimizer, params=parameters
            )

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        self._played = timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME]
        self._roles: dict[str, str] = {}

    def compute_loss_for_module(
        self, *, module_id: str, config: Any, batch: TensorBatch, fwd_out: TensorBatch
    ) -> Tensor:
        module = self.module[module_id].unwrapped()
        self._roles[module_id] = role = "forward" if batch[ROLE][0] else "backward"
        loss = weighted_loss(fwd_out[_LOGITS], batch, module.codec.unwritable, module.settings)
        self.metrics.log_value((module_id, f"{role}_loss"), loss.item(), window=1)
        return loss

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        return gradients_dict

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        """RLlib's own would step every optimiser, and zero a non-finite gradient and go on."""
        for module_id, role in self._roles.items():
            module = self.module[module_id].unwrapped()
            finite = nn.utils.clip_grad_norm_(module.parameters(), 1.0, foreach=True).isfinite()
            self.metrics.log_value((module_id, FINITE), float(finite), window=1)
            if finite:
                optimizer = self.get_optimizer(module_id, role)
                for group in optimizer.param_groups:
                    group["lr"] = _rate(module.settings, role, self._played)
                optimizer.step()


def _rate(settings: DualSettings, role: str, played: int) -> float:
    rate = settings.forward_rate if role == "forward" else settings.backward_rate
    elapsed = played / settings.steps
    if settings.anneal:
        rate *= max(min(elapsed / _WARMUP, (1 - elapsed) / (1 - _WARMUP)), 0.01)
    return rate
