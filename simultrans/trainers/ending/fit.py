"""Fitting an open ending: after a prefix, the translator should expect what it writes when it has
the whole source."""

from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from simultrans.envs.labels import Arrival
from simultrans.files import atomic
from simultrans.models.base import Tail, Tokens
from simultrans.models.ending import Ending, EndingShape
from simultrans.models.int8 import has_int8
from simultrans.models.transformer import Transformer
from simultrans.nmt.codec import SENTENCE_MARKS
from simultrans.nmt.model import CLOSED, UNTRAINED, TranslationModel
from simultrans.nmt.pretrained.general import source_table
from simultrans.nmt.teacher_forcing import forced_logits
from simultrans.progress import progress_bar
from simultrans.trainers.ending.frozen import speed_up
from simultrans.trainers.ending.labels import Labels
from simultrans.trainers.ending.settings import EndingSettings

LEARNT = "learnt"
# The target words that count, by how far they lag behind the words read.
_LEAST_LAG = 0
_MOST_LAG = 9
_VECTOR_RATE = 0.1  # Times the embeddings' standard deviation.
_ADAPTER_RATE = 3e-3
_WARM_UP = 5
_CHECKPOINT_STEPS = 25
_HELD_OUT = 400  # Sentences, and at most a tenth of them.
_VALIDATION_BATCH = 32
_LARGEST_PACKED = 1 << 30  # In bytes. The quicker kernels hold two more copies of the weights.


class Example(NamedTuple):
    words: tuple[str, ...]  # A prefix.
    tokens: np.ndarray  # The labels of its translation, as far as they count.
    shares: np.ndarray
    first: int  # Those before this one do not.


def open_prefixes(source: Arrival) -> list[tuple[str, ...]]:
    """A prefix that ends as a sentence does is never given the ending."""
    return [words for words, *_ in source.snapshots if words[-1][-1] not in SENTENCE_MARKS]


class Fitting:
    def __init__(
        self,
        model: TranslationModel,
        sources: Sequence[Arrival],
        labels: Labels,
        settings: EndingSettings,
    ) -> None:
        self._codec = model.codec
        self._network = network = model.network.eval().requires_grad_(False)
        self._sources = sources
        self._labels = labels
        self._starts = np.cumsum([0, *labels.lengths])
        self._settings = settings
        rng = np.random.default_rng(settings.seed)
        order = rng.permutation(len(sources))
        held = min(_HELD_OUT, max(len(sources) // 10, 1))
        self._train = order[held:]
        self._validation = [self._example(index, rng) for index in order[:held]]
        self._validation.sort(key=lambda example: len(example.words))

        native = isinstance(network, Transformer)
        table = network.source_embedding if native else source_table(network)
        torch.manual_seed(settings.seed)
        written = torch.from_numpy(rng.choice(labels.tokens[:, 0], 256)).to(network.device)
        embedded = table(written.long().clamp(max=len(table.weight) - 1)).float()
        adapters = network.shape.encoder_layers if native and settings.rank else 0
        shape = EndingShape(
            dim=embedded.shape[1], vectors=settings.vectors, adapters=adapters, rank=settings.rank
        )
        self.ending = Ending(shape).to(network.device)
        self.ending.vectors.data.copy_(0.3 * embedded[: settings.vectors])
        self._rates = _VECTOR_RATE * float(embedded.std()), _ADAPTER_RATE
        size = sum(weight.numel() * weight.element_size() for weight in network.parameters())
        if network.device.type == "cpu" and size <= _LARGEST_PACKED:
            speed_up(network, native and not network.shape.gated and has_int8())

    def _example(self, index: int, rng: np.random.Generator) -> Example:
        source = self._sources[index]
        prefixes = open_prefixes(source)
        words = prefixes[rng.integers(len(prefixes))]
        rows = slice(self._starts[index], self._starts[index + 1])
        tokens = self._labels.tokens[rows]
        written = np.cumsum([0, *(self._codec.opens[token] for token in tokens[1:, 0])])
        # A translation may have several times as many units as its source, or far fewer.
        lags = len(words) - written * len(source.final) / (written[-1] + 1)
        count = int((lags >= _LEAST_LAG).sum())
        first = min(int((lags > _MOST_LAG).sum()), count - 1)
        return Example(words, tokens[:count], self._labels.shares[rows][:count], first)

    def _divergences(self, examples: Sequence[Example], ending: str) -> Tensor:
        """At each position that counts, from the whole source's distribution."""
        codec = self._codec
        network = self._network
        own = self.ending.tokens if ending == LEARNT else ()
        sources = [
            codec.source(codec.prompted(each.words, None, ending, own)).ids for each in examples
        ]
        targets = [example.tokens[:, 0] for example in examples]
        counts = [len(example.tokens) - example.first for example in examples]
        if isinstance(network, Transformer):
            source = Tokens.of(sources, network.device)
            given = Tokens.of([[*codec.start, *ids[:-1]] for ids in targets], network.device)
            parts = network.encode(source, self.ending).memory[network.unused_memory :]
            memory = [source.pad(part) for part in parts]
            output = network.decode(given, memory, source.lengths[:, None], Tail(given, counts))
            logits = network.logits(output.output)
        else:
            with self.ending.read_by(source_table(network)) if own else nullcontext():
                logits = forced_logits(network, codec.start, sources, targets, counts=counts)
        tokens = np.concatenate([each.tokens[each.first :] for each in examples])
        wanted = np.concatenate([each.shares[each.first :] for each in examples])
        shares = torch.from_numpy(wanted).to(logits.device).float()
        found = (
            logits.float()
            .log_softmax(1)
            .gather(1, torch.from_numpy(tokens).to(logits.device).long())
        )
        return (torch.xlogy(shares, shares) - shares * found).sum(1)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """The mean divergence with each kind of ending."""
        firsts = range(0, len(self._validation), _VALIDATION_BATCH)
        batches = [self._validation[first : first + _VALIDATION_BATCH] for first in firsts]
        return {
            ending: float(torch.cat([self._divergences(batch, ending) for batch in batches]).mean())
            for ending in (CLOSED, UNTRAINED, LEARNT)
        }

    def train(self, checkpoint: Path) -> None:
        """A run that resumes takes the same steps as one that was never stopped."""
        settings = self._settings
        parts = [self.ending.vectors], list(self.ending.adapters.parameters())
        optimizer = torch.optim.Adam([{"params": part} for part in parts], betas=(0.9, 0.98))
        done = 0
        if checkpoint.exists():
            state: dict[str, Any] = torch.load(checkpoint, self._network.device, weights_only=True)
            self.ending.load_state_dict(state["ending"])
            optimizer.load_state_dict(state["optimizer"])
            done = state["steps"]
        with progress_bar("Fitting the ending", settings.steps) as show:
            for step in range(done, settings.steps):
                show(step, "")
                share = min((step + 1) / _WARM_UP, 1 - step / settings.steps)
                for group, rate in zip(optimizer.param_groups, self._rates, strict=True):
                    group["lr"] = share * rate
                rng = np.random.default_rng([settings.seed, step])
                places = np.arange(step * settings.batch_size, (step + 1) * settings.batch_size)
                batch = [self._example(i, rng) for i in self._train[places % len(self._train)]]
                optimizer.zero_grad()
                self._divergences(batch, LEARNT).mean().backward()
                optimizer.step()
                if (step + 1) % _CHECKPOINT_STEPS == 0:
                    state = {
                        "ending": self.ending.state_dict(),
                        "optimizer": optimizer.state_dict(),
                    }
                    with atomic(checkpoint) as scratch:
                        torch.save(state | {"steps": step + 1}, scratch)
