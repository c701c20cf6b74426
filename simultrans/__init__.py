"""Simultaneous translation with learned WAIT/COMMIT policies.

Importing the package registers its Gymnasium envs. It loads neither torch nor Ray.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import gymnasium

from simultrans.errors import UserError
from simultrans.upgrades.pickles import find_moved_classes

if TYPE_CHECKING:
    from simultrans.live.session import LiveTranslator, Stream, Word
    from simultrans.offline.dual_inference import DualTranslator
    from simultrans.policies.dial import policy_for_lag

__all__ = [
    "DualTranslator",
    "LiveTranslator",
    "Stream",
    "UserError",
    "Word",
    "__version__",
    "policy_for_lag",
]
__version__ = "0.3.0"

find_moved_classes()
gymnasium.register(
    "SimulTrans-v0",
    entry_point="simultrans.envs.sentence:SimulTransEnv",
    vector_entry_point="simultrans.envs.sentence:SimulTransVectorEnv",
)
gymnasium.register(
    "SimulTransGrid-v0",
    entry_point="simultrans.envs.grid:GridEnv",
    vector_entry_point="simultrans.envs.grid:GridVectorEnv",
)
gymnasium.register("SimulTransTalk-v0", entry_point="simultrans.envs.talk:TalkEnv")


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'simultrans' has no attribute '{name}'")
    others = {"policy_for_lag": "policies.dial", "DualTranslator": "offline.dual_inference"}
    module = others.get(name, "live.session")
    return getattr(import_module(f"simultrans.{module}"), name)
