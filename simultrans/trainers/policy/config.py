"""Our settings, as an RLlib AlgorithmConfig."""

from typing import Any

import gymnasium
import ray.cloudpickle
import safetensors.torch
from ray.rllib.core.rl_module.rl_module import RLModule, RLModuleSpec

from simultrans.data.downloads import cache_folder
from simultrans.data.sentences import Sentences
from simultrans.models.networks import network_class, pickle_with_code, policy_network
from simultrans.models.policy import RL_MODULE, PolicyShape
from simultrans.nmt.remote.client import RemoteTranslator
from simultrans.plugins import read_code
from simultrans.policies.features.live import SEEN
from simultrans.policies.features.observer import BOUND, Observer
from simultrans.trainers.algorithm import configure_common
from simultrans.trainers.policy.dense import HIDDEN
from simultrans.trainers.policy.dqn import SimulDQNConfig
from simultrans.trainers.policy.module import ActorModule, QModule
from simultrans.trainers.policy.pg import SimulPGConfig
from simultrans.trainers.policy.ppo import SimulPPOConfig
from simultrans.trainers.policy.prepare import Prepared, prepare
from simultrans.trainers.policy.runner import ArrayEnvRunner
from simultrans.trainers.policy.settings import PolicySettings
from simultrans.trainers.policy.start import start_weights

_FINAL_RATE = 0.05  # An annealed learning rate ends at this share of its start.


def algorithm_config(
    settings: PolicySettings,
    server: str,
    train: Sentences,
    validation: Sentences | None = None,
    prepared: Prepared | None = None,
) -> Any:
    """The config of `settings.learner`'s Algorithm, for the running NMT server `server`.

    Under `features=live` the grids are labelled here, into the user's cache, unless `prepared`.
    """
    translator = RemoteTranslator(server, settings.server_timeout)
    info = translator.info.with_ending(settings.ending)
    if prepared is None:
        code = read_code(settings.own_classes)
        prepared = prepare(settings, server, train, cache_folder() / "grids", code)
    observer = Observer(info, settings.features, settings.phrases, prepared.code)
    module: type = QModule if settings.learner == "dqn" else ActorModule
    network = settings.network or ""
    if network and issubclass(own := network_class(network, prepared.code), RLModule):
        module, network = own, RL_MODULE
    paces = settings.is_live and not network
    shape = PolicyShape(
        vector_size=observer.vector_size,
        scalar_size=observer.scalar_size,
        actions=observer.actions,
        layers=settings.layers,
        bottleneck=settings.bottleneck,
        spoken_column=SEEN.index("spoken") if paces else 0,
        own_size=observer.own_size,
        network=network,
    )
    if network not in ("", RL_MODULE):
        policy_network(shape, prepared.code)  # So that its faults are not told from inside RLlib.
    pickle_with_code(module, ray.cloudpickle)
    config = {"dqn": _dqn, "pg": _pg, "ppo": _ppo}[settings.learner](settings)
    rate = settings.learning_rate
    config.training(
        gamma=settings.discount,
        lr=[[0, rate], [max(settings.steps, 1), rate * _FINAL_RATE]] if settings.anneal else rate,
    )
    env_config = {
        "server": server,
        "server_timeout": settings.server_timeout,
        "autoreset": settings.learner != "pg",
        "code": prepared.code,
        **settings.task,
    }
    if on_grid := settings.env == "grid":
        assert prepared.table is not None
        config.table_path = str(prepared.table.path)
        env_config |= {"grids": None, "hidden": HIDDEN}
    config.environment(
        "simultrans:SimulTransGrid-v0" if on_grid else "simultrans:SimulTrans-v0",
        env_config=env_config if on_grid else env_config | {"sources": train},
        observation_space=gymnasium.spaces.Box(-BOUND, BOUND, (observer.size,)),
        action_space=gymnasium.spaces.Discrete(observer.actions),
    )
    config.env_runners(
        num_envs_per_env_runner=settings.envs_per_runner,
        gym_env_vectorize_mode="vector_entry_point",
    )
    start = safetensors.torch.save(start_weights(settings, shape, prepared)) if paces else None
    config.rl_module(
        rl_module_spec=RLModuleSpec(module_class=module),
        model_config={"shape": shape.model_dump(), "start": start, "code": prepared.code},
    )
    config.translator_info = info
    served = translator.statistics()
    config.translator_origin = served["origin"], served["precision"]
    config.validation_sentences = validation
    config.settings = settings
    config.validation_passages = prepared.passages
    return configure_common(config, settings)


def _dqn(settings: PolicySettings) -> Any:
    config = SimulDQNConfig()
    config.training(
        train_batch_size_per_learner=settings.batch_size,
        replay_buffer_config={"type": "EpisodeReplayBuffer", "capacity": settings.replay_size},
        training_intensity=settings.replay_ratio,
        num_steps_sampled_before_learning_starts=settings.learning_starts,
        n_step=settings.n_step,
        double_q=settings.double,
        dueling=settings.dueling,
        td_error_loss_fn=settings.loss,
        target_network_update_freq=settings.target_update,
        epsilon=[[0, settings.epsilon_start], [settings.epsilon_steps, settings.epsilon_end]],
    )
    config.grad_clip = None
    return config.env_runners(
        env_runner_cls=ArrayEnvRunner, rollout_fragment_length=settings.rollout_length
    )


def _pg(settings: PolicySettings) -> Any:
    config = SimulPGConfig()
    config.entropy_coeff = settings.entropy_bonus
    config.training(train_batch_size_per_learner=settings.batch_size)
    return config.env_runners(env_runner_cls=ArrayEnvRunner)


def _ppo(settings: PolicySettings) -> Any:
    config = SimulPPOConfig()
    config.training(
        train_batch_size_per_learner=settings.round_steps // max(settings.learners, 1),
        minibatch_size=min(settings.batch_size, settings.round_steps),
        num_epochs=3,
        lambda_=0.8,
        use_kl_loss=False,
        entropy_coeff=settings.entropy_bonus,
    )
    return config.env_runners(rollout_fragment_length=settings.rollout_length)
