"""Supervised training on several workers, through Ray Train."""

import tempfile
from pathlib import Path

import ray
import ray.train.torch
from ray.train import RunConfig, ScalingConfig

from simultrans.data.corpus import Corpus
from simultrans.process import tune_memory
from simultrans.trainers.nmt_settings import NMTSettings
from simultrans.trainers.supervised import SupervisedTrainer


def train_on_workers(
    corpus: Corpus, pair: tuple[str, str], settings: NMTSettings, run: Path
) -> None:
    """Each worker takes a share of every batch. All must see the corpus and the run folder."""
    corpus_folder, run = corpus.folder.resolve(), run.resolve()

    def work() -> None:
        tune_memory()
        device = ray.train.torch.get_device()
        SupervisedTrainer(Corpus(corpus_folder), pair, settings, run, device).train()

    use_gpu = ray.cluster_resources().get("GPU", 0) >= settings.workers
    with tempfile.TemporaryDirectory(dir=run, prefix=".ray-train-") as storage:
        ray.train.torch.TorchTrainer(
            work,
            scaling_config=ScalingConfig(num_workers=settings.workers, use_gpu=use_gpu),
            run_config=RunConfig(storage_path=storage),
        ).fit()
