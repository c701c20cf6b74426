"""RLlib's own APPO, on the grids of a train-policy run: python examples/appo.py GRIDS OUT [STEPS]

Then score it: simultrans evaluate ... --policy OUT:3 --trust-code
"""

import sys
from pathlib import Path

from simultrans.cluster.session import ray_session

grids, out = (str(Path(argument).resolve()) for argument in sys.argv[1:3])
steps = int(sys.argv[3]) if sys.argv[3:] else 500_000

with ray_session(cpus=2):
    from ray.rllib.algorithms.appo import APPOConfig

    config = APPOConfig()
    config.environment(
        "simultrans:SimulTransGrid-v0",
        env_config={"grids": grids, "wait_penalty": 0.015, "lags": (1.2, 7.0)},
    )
    config.env_runners(
        num_env_runners=1,
        num_envs_per_env_runner=32,
        gym_env_vectorize_mode="vector_entry_point",
        rollout_fragment_length=32,
    )
    # A step's reward is a few hundredths, so RLlib's usual bonus for entropy would drown it.
    config.training(train_batch_size_per_learner=1024, lr=1e-3, entropy_coeff=5e-4, gamma=0.95)
    config.rl_module(model_config={"fcnet_hiddens": [128, 64], "vf_share_layers": False})
    config.reporting(min_time_s_per_iteration=2)
    algorithm = config.build_algo()
    sampled = 0
    while sampled < steps:
        result = algorithm.train().get("env_runners", {})
        sampled = result.get("num_env_steps_sampled_lifetime", 0)
        print(f"{sampled:,.0f} steps: return {result.get('episode_return_mean', 0):.3f}")
    algorithm.save_to_path(out)
    algorithm.stop()
