"""Supervised training on several workers, through Ray Train."""

import tempfile

import ray
import ray.train.torch
from ray.train import RunConfig, ScalingConfig

from simultrans.cluster.checkpoint_store import mirrored_paths, open_checkpoint_store
from simultrans.data.corpus import Corpus
from simultrans.files import Bundle
from simultrans.process import tune_memory
from simultrans.runs import RunPaths
from simultrans.trainers.translation.settings import NMTSettings
from simultrans.trainers.translation.supervised import SupervisedTrainer


def train_on_workers(
    corpus: Corpus, pair: tuple[str, str], settings: NMTSettings, paths: RunPaths
) -> None:
    """Each worker gets the corpus through Ray, and takes a share of every batch."""
    files, name, result = ray.put(Bundle.of(corpus.folder)), paths.name, paths.folder
    with open_checkpoint_store(paths.run) as store, tempfile.TemporaryDirectory() as storage:

        def work() -> None:
            tune_memory()
            device = ray.train.torch.get_device()
            with ray.get(files).unpacked() as folder, mirrored_paths(store, name, result) as here:
                SupervisedTrainer.from_scratch(Corpus(folder), pair, settings, here, device).train()

        use_gpu = ray.available_resources().get("GPU", 0) >= settings.workers
        ray.train.torch.TorchTrainer(
            work,
            scaling_config=ScalingConfig(num_workers=settings.workers, use_gpu=use_gpu),
            run_config=RunConfig(storage_path=storage),
        ).fit()
