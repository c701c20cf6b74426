"""Learned policies and their folders: `policy.json`, the weights, and any plug-ins' code."""

import copy
import pickle
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch

from simultrans.errors import UserError
from simultrans.files import atomic, read_versioned, stored, write_text, write_versioned
from simultrans.models.networks import ModuleNetwork, policy_network
from simultrans.models.policy import RL_MODULE, Network, PolicyShape
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.nmt.interface import Request
from simultrans.nmt.model import CLOSED, UNTRAINED, ModelInfo
from simultrans.plugins import Code, names_plugin, without_folder
from simultrans.policies.base import Policy
from simultrans.policies.features.observer import DEFAULT_LAG, LONGEST_LAG, Observer, split_features
from simultrans.policies.machine import Action, Machine, Pacing

MAX_WANTED_LAG = 16
# What a policy is called if no step of reinforcement went into it in its own run.
RULE = "rule"
START = "start"
START_FOLDER = "start"  # Inside a policy's own: what its run began with.
_CODE_FOLDER = "code"
_MODULE_FILE = "module.pkl"


def stored_code(folder: Path) -> Code:
    files = sorted((folder / _CODE_FOLDER).glob("*.py"))
    return {file.name: file.read_text("utf-8") for file in files}


def shareable(settings: dict[str, Any]) -> dict[str, Any]:
    """With plug-ins named by their files alone, and not by where those lay."""
    found = dict(settings)
    for key in found.keys() & {"features", "reward", "network"}:
        _, own = split_features(str(found[key] or ""))
        found[key] = (
            found[key].replace(own, without_folder(own)) if names_plugin(own) else found[key]
        )
    return found


def refuse_code(path: Path, what: str) -> UserError:
    return UserError(
        f"{path} needs code that would run on this machine: {what}. If you trust it, add "
        "--trust-code, or trust_code=True in Python."
    )


class LearnedPolicy(Policy):
    """Takes the action that its network scores highest."""

    folder: Path | None = None  # Where it was loaded from.
    portable = False  # Whether it may serve translators that it never saw.
    dial = DEFAULT_LAG

    def __init__(
        self,
        network: Network,
        observer: Observer,
        pacing: Pacing,
        learner: str,
        training: dict[str, Any] | None = None,
    ) -> None:
        self.network = network.eval()
        self.observer = observer
        self.pacing = pacing
        self.family = learner
        self.training = training or {}
        self.learner = learner
        self.listens = observer.built_in == "live"
        self.calibration: list[tuple[float, float]] = []  # Measured LAALs, each with its dial.

    @property
    def trained_ending(self) -> str:
        return self.observer.info.ending

    @property
    def runs_code(self) -> bool:
        return bool(self.observer.own or self.network.shape.network)

    def at_lag(self, lag: float) -> Self:
        """The same policy, set to keep to this LAAL."""
        if not self.observer.takes_lag:
            raise UserError("This policy was trained for one latency, and takes no lag.")
        if not 0 < lag <= MAX_WANTED_LAG:
            raise UserError(
                f"The lag {lag:g} is out of range. Give one above 0, up to {MAX_WANTED_LAG}."
            )
        policy = copy.copy(self)
        policy.lag = lag
        policy.dial = self._dial_for(lag)
        return policy

    def _dial_for(self, lag: float) -> float:
        if not self.calibration:
            return lag
        measured, dials = np.transpose(self.calibration)
        dial = lag + float(np.interp(lag, measured, dials - measured))
        if not self.listens:
            return dial
        # Below the lags that it was trained for, it would guess without end.
        return max(dial, min(self.training.get("settings", {}).get("lags", [lag / 2])))

    def _dial_of(self, machine: Machine) -> float:
        return self._dial_for(machine.wanted_lag) if machine.wanted_lag else self.dial

    def waits_unseen(self, machine: Machine) -> bool:
        """A lag longer than any that it was trained for is made up by a head start."""
        head_start = self._dial_of(machine) - LONGEST_LAG if self.listens else 0
        return head_start > 0 and machine.lag < head_start

    def request(self, machine: Machine) -> Request:
        return self.observer.request(machine)

    @torch.inference_mode()
    def decide(self, machines: Sequence[Machine]) -> list[Action]:
        observations = self.observer.observe(machines, list(map(self._dial_of, machines)))
        scores, _ = self.network(torch.from_numpy(observations))
        for machine, own in zip(machines, scores[:, :2].tolist(), strict=True):
            machine.scores = own
        return [self.observer.choices[choice] for choice in scores.argmax(dim=1).tolist()]

    def save(self, folder: Path) -> None:
        with atomic(folder) as scratch:
            scratch.mkdir()
            self.write(scratch)

    def write(self, folder: Path) -> None:
        """Into a folder that exists, and may hold more."""
        save_weights(self.network, folder / "policy.safetensors")
        if isinstance(self.network, ModuleNetwork):
            (folder / _MODULE_FILE).write_bytes(self.network.pickled())
        for name, source in self.observer.code.items():
            write_text(folder / _CODE_FOLDER / name, source)
        training = dict(self.training)
        if "settings" in training:
            training["settings"] = shareable(training["settings"])
        fields = {
            "learner": self.learner,
            "translator": asdict(self.observer.info),
            "pacing": self.pacing,
            "features": self.observer.features,
            "phrases": self.observer.phrases,
            "shape": shareable(self.network.shape.model_dump()),
            "calibration": self.calibration,
            "training": training,
        }
        write_versioned(folder / "policy.json", "policy", shareable(fields))

    @classmethod
    def load(cls, folder: Path, trust_code: bool = False) -> Self:
        fields = read_versioned(folder / "policy.json", "policy")
        with stored(folder / "policy.json"):
            shape = PolicyShape(**fields["shape"])
            info = ModelInfo(**fields["translator"])
            observer = Observer(info, fields["features"], fields["phrases"], stored_code(folder))
            if (needed := list(filter(None, (observer.own, shape.network)))) and not trust_code:
                raise refuse_code(folder, " and ".join(needed))
            network: Network
            if shape.network == RL_MODULE:
                network = ModuleNetwork(shape, pickle.loads((folder / _MODULE_FILE).read_bytes()))
            else:
                network = policy_network(shape, observer.code)
            load_weights(network, folder / "policy.safetensors")
            policy = cls(network, observer, fields["pacing"], fields["learner"], fields["training"])
            policy.folder = folder
            policy.calibration = [(float(a), float(b)) for a, b in fields["calibration"]]
            return policy.at_lag(DEFAULT_LAG) if observer.takes_lag else policy

    def over(self, info: ModelInfo) -> Self:
        """The same policy, told whether this translator's source is English."""
        policy = copy.copy(self)
        policy.observer = replace(self.observer, info=info)
        return policy if self.portable and self.listens else self

    def check_translator(self, info: ModelInfo, name: str) -> None:
        own = self.observer.info
        if not self.portable and own.fingerprint not in (info.fingerprint, info.tuned_from):
            prompt = f" with --prompt {own.prompt!r}" if own.prompt else ""
            raise UserError(
                f"The policy {name} was trained for another model: {own.name} ({own.pair}, "
                f"fingerprint {own.fingerprint[:12]}), not {info.name} ({info.pair}, "
                f"{info.fingerprint[:12]}). Use that model{prompt}, or train a policy for this one."
            )
        is_learnt = own.ending not in ("", CLOSED, UNTRAINED)
        if is_learnt and own.fingerprint == info.fingerprint and own.ending != info.ending:
            raise UserError(
                f"The policy {name} was trained over another ending of {own.name} ({own.ending}). "
                "Give --model the folder of that ending, or the model itself if the ending ships."
            )
