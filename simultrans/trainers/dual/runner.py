"""The env runner that plays round-trip games."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import gymnasium
import ray
import torch
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from simultrans.data.languages import parse_pair
from simultrans.envs.round_trip import RoundTripGame, Trip
from simultrans.models.hardware import best_device
from simultrans.models.layers import freeze
from simultrans.nmt.folder import NativeModel
from simultrans.nmt.language_model import Scorer
from simultrans.nmt.model import TranslationModel
from simultrans.nmt.search.judge import Weights
from simultrans.trainers.dual.inputs import Tunable
from simultrans.trainers.dual.players import reverse

# RLlib wants spaces, though it passes no observation or action here.
SPACE: gymnasium.Space = gymnasium.spaces.Discrete(1)


class RoundTripRunner(EnvRunner, Checkpointable):
    """The driver's own runner also validates and exports, so the driver needs no other copy."""

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        self.inputs = config.inputs
        self.settings = config.settings
        self.device = best_device() if self.settings.runner_gpus else torch.device("cpu")
        self.module = config.get_multi_rl_module_spec(spaces=self.get_spaces()).build()
        self.models: dict[str, Tunable] = {p: self.module[p].model for p in self.inputs.models}
        for model in self.models.values():
            model.network.to(self.device).eval()
        self._translators: dict[str, TranslationModel] = {}
        self._versions: dict[str, int] = {}

    @cached_property
    def lms(self) -> dict[str, Scorer]:
        """By language. One that serves both is loaded once."""
        given = self.inputs.lms
        (first, second) = self.inputs.lms
        lms = {first: self.inputs.lm(first)}
        lms[second] = lms[first] if given[first] == given[second] else self.inputs.lm(second)
        for lm in lms.values():
            freeze(lm.network.to(self.device))
        return lms

    def translator(self, pair: str) -> TranslationModel:
        if pair not in self._translators:
            if isinstance(model := self.models[pair], NativeModel):
                freeze(model.network)
                self._translators[pair] = model.translator()
            else:
                exact = self.settings.precision == "float32"
                self._translators[pair] = model.translator("float32" if exact else "auto")
        return self._translators[pair]

    def sample(
        self,
        *,
        pair: str,
        sentences: Sequence[str],
        seed: int,
        weights: Weights | None = None,
        **kwargs: Any,
    ) -> list[list[Trip]]:
        if not sentences:
            return []
        players = self.translator(pair), self.translator(reverse(pair))
        game = RoundTripGame(*players, self.lms[parse_pair(pair)[1]], self.settings)
        size = self.settings.batch_size
        starts = enumerate(range(0, len(sentences), size))
        return [t for n, i in starts for t in game.play(sentences[i : i + size], seed + n, weights)]

    def load(self, weights: Mapping[str, tuple[int, Any]]) -> None:
        """Each module's version, and its weights or their reference. One that has not changed is
        not fetched, and keeps its translator."""
        for pair, (version, own) in weights.items():
            if self._versions.get(pair) != version:
                self._translators.pop(pair, None)
                self.module[pair].set_state(ray.get(own) if isinstance(own, ray.ObjectRef) else own)
                self._versions[pair] = version

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}  # The learner has the weights, and they come with every game.

    def set_state(self, state: dict[str, Any]) -> None:
        """See `get_state`."""

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {}  # The Algorithm builds its runners, and the config is too large to repeat.

    def get_spaces(self) -> dict[str, Any]:
        return dict.fromkeys((INPUT_ENV_SPACES, *self.config.inputs.models), (SPACE, SPACE))

    def assert_healthy(self) -> None:
        assert self.models
