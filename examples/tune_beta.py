"""Sweep β with a plain Ray Tune script: python examples/tune_beta.py MODEL SOURCE REFERENCE OUT"""

import sys
from pathlib import Path

from simultrans.cluster.session import ray_session
from simultrans.config import parse_overrides

model, source, reference, out, *overrides = sys.argv[1:]

with ray_session(cpus=2):  # A trial takes one CPU, and its env runner another.
    from ray import tune

    from simultrans.data.sentences import Sentences
    from simultrans.nmt.server import serve
    from simultrans.trainers.policy.config import algorithm_config
    from simultrans.trainers.policy.settings import policy_settings

    settings = policy_settings(parse_overrides(overrides))
    text = Sentences.read(source, reference)
    held = min(300, len(text) // 5)
    train = text.select(range(held, len(text)))
    valid = text.select(range(held))

    with serve(model, name="nmt") as server:
        config = algorithm_config(settings, server, train, valid)
        config.env_config["wait_penalty"] = tune.grid_search([0.02, 0.08])
        results = tune.Tuner(
            config.algo_class,
            param_space=config,
            run_config=tune.RunConfig(
                storage_path=str(Path(out).resolve()),
                stop={"num_env_steps_sampled_lifetime": settings.steps},
                verbose=0,
            ),
        ).fit()

# Returns are not comparable across β, so look at quality and latency.
for result in results:
    beta = result.config["env_config"]["wait_penalty"]
    scores = result.metrics["validation"]
    point = f"BLEU {scores['BLEU']:.1f} at LAAL {scores['LAAL']:.2f}"
    print(f"β {beta}: {point}; {result.checkpoint.path}")
