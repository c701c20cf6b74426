"""Fine-tuning a transformers translator, in full or with LoRA, on sentences and their prefixes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import peft
import safetensors
import torch
from torch import Tensor, nn

from simultrans.data import units
from simultrans.data.batching import random_path
from simultrans.data.corpus import Ragged
from simultrans.data.sentences import Sentences
from simultrans.errors import UserError
from simultrans.files import atomic
from simultrans.models.base import Tokens
from simultrans.models.loss import cross_entropy
from simultrans.nmt.backends import hub
from simultrans.nmt.backends.pretrained import open_pretrained
from simultrans.nmt.backends.tokenizer import PretrainedCodec
from simultrans.nmt.backends.tuned import record_tuning
from simultrans.nmt.model import ModelInfo
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer
from simultrans.trainers.translation.settings import FineTuningSettings
from simultrans.trainers.translation.supervised import validation_bleu


class TeacherForced(nn.Module):
    """The logits [N, vocabulary] of each label, for an encoder-decoder or a causal model."""

    def __init__(self, network: Any, start: Sequence[int]) -> None:
        super().__init__()
        self.network, self.start = network, list(start)

    def forward(self, sources: Sequence[Sequence[int]], labels: Sequence[Sequence[int]]) -> Tensor:
        network, tokens = self.network, partial(Tokens.of, device=self.network.device)
        if network.config.is_encoder_decoder:
            source, given = tokens(sources), tokens([[*self.start, *ids[:-1]] for ids in labels])
            inputs = {"input_ids": source.ids, "decoder_input_ids": given.ids}
            columns = torch.arange(source.shape[1], device=network.device)
            inputs["attention_mask"] = (columns < source.lengths[:, None]).long()
        else:  # Padding is on the right, where no label looks.
            given = tokens([[*a, *b[:-1]] for a, b in zip(sources, labels, strict=True)])
            inputs = {"input_ids": given.ids}
        first = given.lengths - given.lengths.new_tensor(list(map(len, labels)))
        columns = torch.arange(given.shape[1], device=network.device)
        wanted = (first[:, None] <= columns) & (columns < given.lengths[:, None])
        head = network.get_output_embeddings()
        with head.register_forward_pre_hook(lambda _, hidden: hidden[0][wanted][None]):
            return network(**inputs, use_cache=False).logits[0]


class PretrainedTrainer(EpochTrainer):
    metric = "BLEU"
    settings: FineTuningSettings

    def __init__(
        self,
        name: str,
        start: ModelInfo,
        train: Sentences,
        validation: Sentences,
        settings: FineTuningSettings,
        paths: RunPaths,
        device: torch.device,
    ) -> None:
        self.name, self.start = name, start
        self.model = open_pretrained(name, start.pair, start.prompt, general=True)
        assert isinstance(self.model.codec, PretrainedCodec) and train.references is not None
        self.codec, self.sources, self.validation = self.model.codec, train.sources, validation
        self.targets = Ragged.of(map(self.codec.labels, train.references))
        network, self._lora = self.model.network.to(device, torch.float32), None
        if settings.lora_rank:
            torch.manual_seed(settings.seed)
            rank = settings.lora_rank
            config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
            self._lora = peft.LoraModel(network, config, "default")  # It changes `network`.
        forced = TeacherForced(network, self.codec.start)
        super().__init__(forced.train(), self.targets.lengths, settings, paths)

    @property
    def trained(self) -> nn.Module:
        return nn.ParameterList(p for p in self.network.parameters() if p.requires_grad)

    def example(self, index: int, rng: np.random.Generator) -> tuple[Sequence[int], list[int]]:
        """A share of the pairs is cut at a point of a random read/write path. Those have no end
        token, so the model learns to go on from a prefix and not to close it."""
        words, labels = (
            units.split(self.sources[index], self.codec.source_unit),
            self.targets[index],
        )
        if rng.random() < self.settings.prefix_share and len(labels) > 1:
            opens = [True, *(self.codec.opens[token] for token in labels[1:-1])]
            path = random_path(len(words), sum(opens), self.settings.max_wait, rng)
            reads = path[np.cumsum(opens) - 1]
            if (cut := rng.choice(reads)) < len(words):
                words, labels = words[:cut], labels[:-1][reads <= cut]
        return self.codec.source(tuple(words)).ids, labels.tolist()

    def _loss(self, indices: np.ndarray, rng: np.random.Generator) -> Tensor:
        sources, labels = zip(*(self.example(index, rng) for index in indices), strict=True)
        wanted = torch.from_numpy(np.concatenate(labels)).to(self.device)
        return cross_entropy(self._forward(sources, labels), wanted, self.settings.label_smoothing)

    def _score(self) -> float:
        return validation_bleu(self.model, self.validation, self.settings.validation_wait)

    def _export(self, training: dict[str, Any]) -> None:
        network: Any = self._lora.merge_and_unload() if self._lora else self.model.network
        network.config.name_or_path = ""
        with atomic(self.paths.result) as scratch:
            try:
                network.save_pretrained(scratch)
            except safetensors.SafetensorError as error:  # It reports a full disk so.
                raise UserError(f"Cannot write {self.paths.result}: {error}.") from None
            hub.load_tokenizer(self.name).save_pretrained(scratch)
            record_tuning(scratch, self.start, training)
