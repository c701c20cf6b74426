"""A language model over text, and its folder: `lm.json`, `lm.safetensors` and a tokeniser."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from simultrans.data.tokenizers import BOS, EOS, Tokenizer, load_tokenizer
from simultrans.errors import UserError
from simultrans.files import atomic, read_versioned, sha256, stored, write_versioned
from simultrans.models.base import Tokens
from simultrans.models.language import LMNetwork, LMShape
from simultrans.models.loss import sentence_log_probabilities
from simultrans.nmt.folder import load_weights, save_weights

_SENTENCES_PER_BATCH = 128


class Scorer(Protocol):
    """One of our own language models, or a pretrained one."""

    @property
    def network(self) -> Any: ...

    def score(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]: ...


class LanguageModel(NamedTuple):
    network: LMNetwork
    tokenizer: Tokenizer

    def teacher_forcing(
        self, sentences: Sequence[Sequence[int] | np.ndarray]
    ) -> tuple[Tokens, Tensor]:
        """The inputs, and the labels [N], that score each sentence with its end token."""
        device = self.network.embedding.weight.device
        labels = torch.tensor([token for ids in sentences for token in (*ids, EOS)], device=device)
        return Tokens.of([(BOS, *ids) for ids in sentences], device), labels.long()

    @torch.no_grad()
    def score(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each sentence's log-probability, and its length in tokens with the end token."""
        ids = [self.tokenizer.encode(text) for text in sentences]
        scores = []
        for start in range(0, len(ids), _SENTENCES_PER_BATCH):
            tokens, labels = self.teacher_forcing(ids[start : start + _SENTENCES_PER_BATCH])
            scores.append(sentence_log_probabilities(self.network(tokens), labels, tokens))
        return torch.cat(scores).cpu().numpy(), np.array([len(tokens) + 1 for tokens in ids])

    def perplexity(self, sentences: Sequence[str]) -> float:
        scores, lengths = self.score(sentences)
        return float(np.exp(-scores.sum() / lengths.sum()))

    def save(self, folder: Path, training: dict[str, Any]) -> None:
        with atomic(folder) as scratch:
            scratch.mkdir()
            save_weights(self.network, scratch / "lm.safetensors")
            self.tokenizer.save(scratch)
            fields = {
                "language": self.tokenizer.language,
                "shape": self.network.shape.model_dump(),
                "fingerprint": sha256(*sorted(scratch.iterdir())),
                "training": training,
            }
            write_versioned(scratch / "lm.json", "lm", fields)

    @classmethod
    def load(cls, folder: Path) -> "LanguageModel":
        fields = describe_lm(folder)
        with stored(folder / "lm.json"):
            network = LMNetwork(LMShape(**fields["shape"]))
            load_weights(network, folder / "lm.safetensors")
            return cls(
                network.eval().requires_grad_(False), load_tokenizer(folder, fields["language"])
            )


def describe_lm(folder: Path) -> dict[str, Any]:
    if not (folder / "lm.json").is_file():
        raise UserError(f"{folder} is not a language model. Give a folder that 'train-lm' wrote.")
    return read_versioned(folder / "lm.json", "lm")
