"""A pretrained causal model, as a judge of fluency."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import transformers

from simultrans.errors import UserError
from simultrans.nmt.pretrained import hub
from simultrans.nmt.pretrained.loading import loader_for
from simultrans.nmt.teacher_forcing import log_probabilities


class CausalLM:
    """It scores a sentence as a line of text. An end token would mean the end of a document."""

    def __init__(self, name: str) -> None:
        config = hub.pretrained(transformers.AutoConfig, name)
        if config.is_encoder_decoder:
            raise UserError(
                f"'{name}' is an encoder-decoder. As a language model, give a causal one such as "
                "distilbert/distilgpt2, or a folder that 'train-lm' wrote."
            )
        self.tokenizer = hub.load_tokenizer(name)
        self.network: Any = hub.load_network(loader_for(name, config), name, dtype=torch.float32)
        self._positions = getattr(config.get_text_config(), "max_position_embeddings", None)

    @property
    def fingerprint(self) -> str:
        return hub.fingerprint(self.network, "", whole=False)

    def score(self, sentences: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each sentence's log-probability, and its length in tokens with the line's end."""
        encode = self.tokenizer.encode
        before = encode("\n")
        room = self._positions and self._positions - len(before)
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        lines = [encode(f"{text}\n", **options)[:room] for text in sentences]
        scores = log_probabilities(
            self.network, (), [before] * len(lines), lines, len(self.tokenizer)
        )
        return scores, np.array(list(map(len, lines)))
