"""Supervised training on several workers, through Ray Train."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import ray
import ray.train.torch
import torch
from ray.train import RunConfig, ScalingConfig

from simultrans.cluster.checkpoint_store import mirrored_paths, open_checkpoint_store
from simultrans.files import Bundle
from simultrans.process import tune_memory
from simultrans.runs import RunPaths
from simultrans.trainers.translation.epochs import EpochTrainer


def train_on_workers(
    files: Bundle,
    trainer: Callable[[Path, RunPaths, torch.device], EpochTrainer],
    workers: int,
    paths: RunPaths,
) -> None:
    """Each worker gets `files` through Ray, makes its `trainer` from their folder, and takes a
    share of every batch."""
    sent = ray.put((files, trainer))
    name = paths.name
    result = paths.folder
    with open_checkpoint_store(paths.run) as store, tempfile.TemporaryDirectory() as storage:

        def work() -> None:
            tune_memory()
            files, trainer = ray.get(sent)
            with files.unpacked() as folder, mirrored_paths(store, name, result) as here:
                trainer(folder, here, ray.train.torch.get_device()).train()

        use_gpu = ray.available_resources().get("GPU", 0) >= workers
        ray.train.torch.TorchTrainer(
            work,
            scaling_config=ScalingConfig(num_workers=workers, use_gpu=use_gpu),
            run_config=RunConfig(storage_path=storage),
        ).fit()
