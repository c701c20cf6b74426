"""Simultaneous translation with learned WAIT/COMMIT policies.

Importing the package registers the Gymnasium env `SimulTrans-v0`. It loads neither torch nor Ray.
"""

import gymnasium

from simultrans.errors import UserError

__all__ = ["UserError", "__version__"]
__version__ = "0.1.0"

gymnasium.register(
    "SimulTrans-v0",
    entry_point="simultrans.envs.simultaneous:SimulTransEnv",
    vector_entry_point="simultrans.envs.simultaneous:SimulTransVectorEnv",
)
