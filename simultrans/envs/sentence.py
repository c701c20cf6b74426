"""`SimulTrans-v0`, single and vectorised. docs/env.md describes it."""

import os
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import InvalidAction, ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from simultrans.config import build
from simultrans.data import units
from simultrans.data.sentences import SAMPLE_SENTENCES, Sentences
from simultrans.envs.rewards import Episode, MetricEpisode, SupportEpisode, episode_class
from simultrans.envs.task import MAX_ENVS, Task
from simultrans.errors import UserError
from simultrans.nmt.interface import SERVER_TIMEOUT, Translator
from simultrans.nmt.loading import load_translator
from simultrans.plugins import Code, load_plugin, measure, read_code
from simultrans.policies.features.observer import BOUND, DEFAULT_LAG, Observer
from simultrans.policies.machine import Action, Machine, stretch_of

Text = str | os.PathLike[str] | Sequence[str]

_METADATA: dict[str, Any] = {"render_modes": ["ansi"], "render_fps": 4}


class _Game:
    """What the single and the vector env share, which is all but their arrays' shapes."""

    def __init__(
        self,
        model: str | os.PathLike[str] | Translator | None = None,
        pair: str | None = None,
        server: str | None = None,
        sources: Text | Sentences = SAMPLE_SENTENCES,
        references: Text | None = None,
        server_timeout: float = SERVER_TIMEOUT,
        prompt: str | None = None,
        precision: str = "float32",
        code: Code | None = None,
        **task: Any,
    ) -> None:
        self.task = build(Task, task)
        code = read_code(self.task.plugins) if code is None else code
        sentences = _sentences(sources, references)
        self.translator = open_translator(
            model, pair, server, server_timeout, prompt=prompt, precision=precision
        )
        info = self.translator.info
        self.observer = Observer(
            info.with_ending(self.task.ending), self.task.features, self.task.phrases, code
        )
        self.sources = sentences.split_sources(info.source_unit)
        self.references = sentences.references
        self.playable = sentences.complete()
        if not self.playable:
            raise UserError("Every reference is blank. Leave them out to train from source text.")
        self._episode_class = episode_class(self.task.reward, code)
        if self.task.phrases and issubclass(self._episode_class, SupportEpisode):
            raise UserError(
                f"reward={self.task.reward} judges one word at a time, so it takes no phrases."
            )
        graded = self._episode_class is MetricEpisode
        self._metric = load_plugin(self.task.reward, "scores", code=code) if graded else None
        self.observation_space = gymnasium.spaces.Box(-BOUND, BOUND, (self.observer.size,))
        self.action_space: gymnasium.Space = gymnasium.spaces.Discrete(self.observer.actions)

    def new_episode(
        self, rng: np.random.Generator, index: int | None = None, lag: float | None = None
    ) -> Episode:
        if index is None:
            index = self.playable[rng.integers(len(self.playable))]
        elif not (0 <= index < len(self.sources) and self.sources[index]):
            raise UserError(f"There is no sentence at index {index}: it is blank or out of range.")
        reference = None
        if self.references is not None:
            reference = units.split(self.references[index], self.translator.info.target_unit)
        source = self.sources[index]
        stretch = stretch_of(self.translator.info)
        machine = Machine(source, self.task.pacing, index, stretch=stretch)
        if lag is None:
            lags = self.task.lags
            lag = rng.uniform(min(lags), max(lags)) if self.observer.takes_lag else DEFAULT_LAG
        return self._episode_class(self.task, self.observer, machine, source, reference, lag)

    def observe(self, episodes: Sequence[Episode]) -> np.ndarray:
        machines = [episode.machine for episode in episodes]
        return self.observer.observe(machines, [episode.wanted_lag for episode in episodes])

    def action(self, value: Any) -> Action:
        if not 0 <= int(value) < self.observer.actions:
            raise InvalidAction(f"{value} is not in {self.action_space}: 0 is WAIT, 1 is COMMIT.")
        return self.observer.choices[int(value)]

    def advance(self, episodes: Sequence[Episode], upcoming: Sequence[Episode] = ()) -> list[float]:
        """Bring every episode up to date in one call to the translator, and return the rewards.
        The same call translates the whole sentences of `upcoming` ones."""
        ahead = [(episode, request) for episode in upcoming if (request := episode.foresight())]
        wanted = [episode.requests() for episode in episodes]
        requests = [request for _, request in ahead]
        requests += [request for named in wanted for request in named.values()]
        answers = iter(self.translator.answer(requests))
        for episode, _ in ahead:
            episode.foresee(next(answers))
        rewards = [
            episode.receive({name: next(answers) for name in named})
            for episode, named in zip(episodes, wanted, strict=True)
        ]
        ended = {
            i: e for i, e in enumerate(episodes) if isinstance(e, MetricEpisode) and e.machine.done
        }
        if self._metric and ended:
            scores = measure(self.task.reward, self._metric, list(map(self._texts, ended.values())))
            for (i, episode), quality in zip(ended.items(), scores, strict=True):
                episode.grade(quality)
                rewards[i] += quality
        return rewards

    def _texts(self, episode: Episode) -> tuple[str, str, str]:
        info = self.translator.info
        written, reference = (
            units.join(words, info.target_unit)
            for words in (episode.machine.words, episode.reference or ())
        )
        return units.join(episode.source, info.source_unit), written, reference

    def outcome(self, episode: Episode) -> dict[str, Any]:
        translation = units.join(episode.machine.words, self.translator.info.target_unit)
        return {"index": episode.machine.index, "translation": translation, **episode.summary()}

    def render(self, episode: Episode) -> str:
        machine = episode.machine
        info = self.translator.info
        source = units.join(machine.source, info.source_unit) + (" <end>" if machine.ended else "")
        candidate = f" [{machine.candidate.text}?]" if machine.answer else ""
        translation = units.join(machine.words, info.target_unit) + candidate
        return f"Input:       {source}\nTranslation: {translation.strip()}\n"


def _sentences(sources: Text | Sentences, references: Text | None) -> Sentences:
    if isinstance(sources, Sentences):
        return sources
    if isinstance(sources, str | os.PathLike):
        if isinstance(references, str | os.PathLike | None):
            return Sentences.read(sources, references)
    elif not isinstance(references, str | os.PathLike):
        return Sentences.of(sources, references)
    raise UserError("Give sources and references both as files, or both as lists of sentences.")


def open_translator(
    model: str | os.PathLike[str] | Translator | None,
    pair: str | None,
    server: str | None,
    timeout: float,
    **options: Any,
) -> Translator:
    if server is not None:
        from simultrans.nmt.remote.client import RemoteTranslator  # Only this path needs Ray.

        return RemoteTranslator(server, timeout, spread=True)
    if model is None:
        return load_translator("google-t5/t5-small", pair or "en-de", **options)
    return (
        load_translator(model, pair, **options) if isinstance(model, str | os.PathLike) else model
    )


class SimulTransEnv(gymnasium.Env):
    metadata = _METADATA

    def __init__(self, render_mode: str | None = None, **arguments: Any) -> None:
        self._game = _Game(**arguments)
        self.render_mode = render_mode
        self.observation_space = self._game.observation_space
        self.action_space = self._game.action_space
        self._episode: Episode | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options={"index": n}` plays sentence n; otherwise one is drawn."""
        super().reset(seed=seed)
        index, lag = map((options or {}).get, ("index", "lag"))
        self._episode = self._game.new_episode(self.np_random, index, lag)
        self._game.advance([self._episode])
        return self._game.observe([self._episode])[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        episode = self._episode
        if episode is None or episode.machine.done:
            raise ResetNeeded("Call reset() to start a sentence.")
        episode.act(self._game.action(action))
        (reward,) = self._game.advance([episode])
        done = episode.machine.done
        info: dict[str, Any] = self._game.outcome(episode) if done else {}
        return self._game.observe([episode])[0], reward, done, False, info

    def render(self) -> Any:
        return self._game.render(self._episode) if self.render_mode and self._episode else None


class SimulTransVectorEnv(VectorEnv):
    """Many sentences, and one call to the translator for each step of them all."""

    metadata = _METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        render_mode: str | None = None,
        autoreset: bool = True,
        **arguments: Any,
    ) -> None:
        """Without `autoreset`, a finished slot idles, at no cost, until the next `reset`."""
        self._game = _Game(**arguments)
        if not 1 <= num_envs <= MAX_ENVS:
            raise UserError(f"num_envs is {num_envs:,}. Give from 1 to {MAX_ENVS:,}.")
        self.num_envs = num_envs
        self.render_mode = render_mode
        self._autoreset = autoreset
        if not autoreset:
            self.metadata = _METADATA | {"autoreset_mode": AutoresetMode.DISABLED}
        self.single_observation_space = self._game.observation_space
        self.single_action_space = self._game.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._episodes: list[Episode] = []
        self._upcoming: list[Episode] = []

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """`options` may give each slot's sentence as "index", or have "repeats" slots share one."""
        super().reset(seed=seed)
        options = options or {}
        indices = options.get("index")
        if indices is None:
            playable = self._game.playable
            repeats = options.get("repeats", 1)
            drawn = self.np_random.integers(len(playable), size=self.num_envs)
            indices = [playable[drawn[slot // repeats]] for slot in range(self.num_envs)]
        if len(indices) != self.num_envs:
            raise UserError(f"'index' needs one entry for each of the {self.num_envs} envs.")
        self._episodes = []
        for slot, index in enumerate(indices):
            # Slots that share a sentence share its lag too, so that their returns compare.
            shared = slot % options.get("repeats", 1) and self._episodes[-1].wanted_lag
            lag = shared or options.get("lag")
            self._episodes.append(self._game.new_episode(self.np_random, int(index), lag))
        self._upcoming = []
        self._game.advance(self._episodes)
        return self._observe(), {}

    def step(
        self, actions: Any
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if not self._episodes:
            raise ResetNeeded("Call reset() to start the sentences.")
        chosen = [self._game.action(action) for action in np.asarray(actions).tolist()]
        moving = []
        drawn = []
        for slot, (episode, action) in enumerate(zip(self._episodes, chosen, strict=True)):
            if not episode.machine.done:
                episode.act(action)
            elif self._autoreset:
                if not self._upcoming:  # Many at once, as whole sentences take many decoder steps.
                    drawn = [self._game.new_episode(self.np_random) for _ in self._episodes]
                    self._upcoming = drawn.copy()
                self._episodes[slot] = self._upcoming.pop()
            else:
                continue
            moving.append(slot)
        rewards = np.zeros(self.num_envs)
        rewards[moving] = self._game.advance([self._episodes[slot] for slot in moving], drawn)
        done = np.array([episode.machine.done for episode in self._episodes])
        infos: dict[str, Any] = {}
        for slot in moving:
            if done[slot]:
                infos = self._add_info(infos, self._game.outcome(self._episodes[slot]), slot)
        return self._observe(), rewards, done, np.zeros(self.num_envs, bool), infos

    def _observe(self) -> np.ndarray:
        return self._game.observe(self._episodes)

    def oracle_actions(self) -> np.ndarray:
        """What the oracle would do in each slot. It looks ahead: use it to teach, not to act."""
        if self._game.task.reward != "regret":
            raise UserError("The oracle needs the env's reward='regret'.")
        return np.array([episode.oracle_action for episode in self._episodes])

    def render(self) -> Any:
        return tuple(map(self._game.render, self._episodes)) if self.render_mode else None
