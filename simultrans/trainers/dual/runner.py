"""The env runner that plays round-trip games."""

from collections.abc import Sequence
from typing import Any

import gymnasium
from ray.rllib.core.rl_module.multi_rl_module import MultiRLModuleSpec
from ray.rllib.env import INPUT_ENV_SPACES
from ray.rllib.env.env_runner import EnvRunner
from ray.rllib.utils.checkpoints import Checkpointable

from simultrans.data.languages import parse_pair
from simultrans.envs.round_trip import RoundTripGame, Trip
from simultrans.models.layers import freeze
from simultrans.nmt.backends.native import native_model
from simultrans.trainers.dual.inputs import reverse

# RLlib wants spaces, though it passes no observation or action here.
SPACE: gymnasium.Space = gymnasium.spaces.Discrete(1)


class RoundTripRunner(EnvRunner, Checkpointable):
    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        super().__init__(config=config, **kwargs)
        spec: MultiRLModuleSpec = config.get_multi_rl_module_spec(spaces=self.get_spaces())
        self.module = spec.build()
        inputs = config.inputs
        modules = {pair: self.module[pair] for pair in inputs.models}
        models = {pair: native_model(m.network, m.source, m.target) for pair, m in modules.items()}
        self.games = {
            pair: RoundTripGame(
                model, models[reverse(pair)], inputs.lm(parse_pair(pair)[1]), config.settings
            )
            for pair, model in models.items()
        }
        self._freeze()

    def sample(
        self, *, pair: str, sentences: Sequence[str], seed: int, **kwargs: Any
    ) -> list[list[Trip]]:
        return self.games[pair].play(sentences, seed) if sentences else []

    def load(self, weights: dict[str, Any]) -> None:
        self.module.set_state(weights)
        self._freeze()

    def _freeze(self) -> None:
        for game in self.games.values():
            freeze(game.forward.network)

    def get_state(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        return {}  # The learner has the weights, and they come with every game.

    def set_state(self, state: dict[str, Any]) -> None:
        """See `get_state`."""

    def get_ctor_args_and_kwargs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (), {}  # The Algorithm builds its runners, and the config is too large to repeat.

    def get_spaces(self) -> dict[str, Any]:
        return dict.fromkeys((INPUT_ENV_SPACES, *self.config.inputs.models), (SPACE, SPACE))

    def assert_healthy(self) -> None:
        assert self.games
