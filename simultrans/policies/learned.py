"""Learned policies and their folders: `policy.json` and `policy.safetensors`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import torch

from simultrans.errors import UserError
from simultrans.files import atomic, read_versioned, write_versioned
from simultrans.models.policy import PolicyNetwork, PolicyShape
from simultrans.nmt.folder import load_weights, save_weights
from simultrans.nmt.interface import Request
from simultrans.nmt.model import ModelInfo
from simultrans.policies.features import Observer
from simultrans.policies.machine import Action, Machine, Pacing
from simultrans.policies.rules import Policy


class LearnedPolicy(Policy):
    """Takes the action that its network scores highest."""

    folder: Path | None = None  # Where it was loaded from.

    def __init__(
        self,
        network: PolicyNetwork,
        observer: Observer,
        pacing: Pacing,
        learner: str,
        training: dict[str, Any] | None = None,
    ) -> None:
        self.network, self.observer, self.pacing = network, observer, pacing
        self.family, self.training = learner, training or {}

    def request(self, machine: Machine) -> Request:
        return self.observer.request(machine)

    @torch.inference_mode()
    def decide(self, machines: Sequence[Machine]) -> list[Action]:
        scores, _ = self.network(torch.from_numpy(self.observer.observe(machines)))
        return [Action(choice) for choice in scores.argmax(dim=1).tolist()]

    def save(self, folder: Path) -> None:
        with atomic(folder) as scratch:
            scratch.mkdir()
            self.write(scratch)

    def write(self, folder: Path) -> None:
        """Into a folder that exists, and may hold more."""
        save_weights(self.network, folder / "policy.safetensors")
        fields = {
            "learner": self.family,
            "translator": asdict(self.observer.info),
            "pacing": self.pacing,
            "features": self.observer.features,
            "phrases": self.observer.phrases,
            "shape": self.network.shape.model_dump(),
            "training": self.training,
        }
        write_versioned(folder / "policy.json", "policy", fields)

    @classmethod
    def load(cls, folder: Path) -> Self:
        fields = read_versioned(folder / "policy.json", "policy")
        network = PolicyNetwork(PolicyShape(**fields["shape"]))
        load_weights(network, folder / "policy.safetensors")
        observer = Observer(
            ModelInfo(**fields["translator"]), fields["features"], fields["phrases"]
        )
        policy = cls(network, observer, fields["pacing"], fields["learner"], fields["training"])
        policy.folder = folder
        return policy

    def check_translator(self, info: ModelInfo, name: str) -> None:
        own = self.observer.info
        if own.fingerprint != info.fingerprint:
            prompt = f" with --prompt {own.prompt!r}" if own.prompt else ""
            raise UserError(
                f"The policy {name} was trained for another model: {own.name} ({own.pair}, "
                f"fingerprint {own.fingerprint[:12]}), not {info.name} ({info.pair}, "
                f"{info.fingerprint[:12]}). Use that model{prompt}, or train a policy for this one."
            )
