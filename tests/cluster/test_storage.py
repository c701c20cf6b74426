"""Folders behind URIs, and a disk that fills up."""

import json
import resource
import shutil
import time
import tomllib
from pathlib import Path

import pytest
import toy
import yaml

from simultrans.checkpoints import checkpoints, new_checkpoint
from simultrans.cluster import storage
from simultrans.errors import UserError

ROOT = Path(__file__).parents[2]


def test_a_mirror_is_copied_while_it_is_written_and_only_whole_states_come_back(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(storage, "MIRROR_SECONDS", 0.02)
    remote = tmp_path / "bucket"
    with storage.mirrored(remote.as_uri()) as folder:
        for step in (1, 2, 3):
            with new_checkpoint(folder / "checkpoints", step) as checkpoint:
                (checkpoint / "weights.gz").write_text(str(step))
            deadline = time.monotonic() + 60
            while f"{step}/weights.gz" not in (remote / storage.INDEX).read_text():
                assert time.monotonic() < deadline
                time.sleep(0.02)
    assert not folder.exists() and len(checkpoints(remote / "checkpoints")) == 2

    (remote / "checkpoints/step-0000000004").mkdir()  # As a driver killed in mid-copy leaves it.
    (remote / "checkpoints/step-0000000004/weights.gz").write_text("ha")
    with storage.mirrored(remote.as_uri()) as folder:
        assert [(c / "weights.gz").read_text() for c in checkpoints(folder / "checkpoints")] == [
            "2",
            "3",
        ]


def test_output_that_cannot_be_copied_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "LAST_COPY_SECONDS", 0)
    with (
        pytest.raises(UserError, match="which is kept"),
        storage.mirrored((tmp_path / "a").as_uri()) as folder,
    ):
        (folder / "result").write_text("hours of work")
        shutil.rmtree(tmp_path / "a")
        (tmp_path / "a").write_text("no longer a folder")
    assert (folder / "result").read_text() == "hours of work"
    shutil.rmtree(folder.parent)


def test_commands_take_uris_for_input_and_output(cli, toy_model, toy_policy, tmp_path):
    source, target = toy.write_pairs(tmp_path, "text", toy.pairs(60, 0))
    corpus, out = (tmp_path / "corpus").as_uri(), (tmp_path / "out").as_uri()
    assert cli(
        "prepare", "--pair=vf-en", "--train", source.as_uri(), "--train", target, "--out", corpus
    ).ok
    assert (
        cli("train-lm", "--corpus", corpus, "--language=en", "--out", out, "dim=4").out
        == f"{out}/lm/en\n"
    )
    given = [
        "--model",
        toy_model.as_uri(),
        "--policy",
        toy_policy.as_uri(),
        "--source",
        source.as_uri(),
    ]
    assert f"Report: {out}/report.html" in cli("evaluate", *given, "--out", out).err
    assert (
        json.loads((tmp_path / "out/scores.json").read_text())[0]["policy"] == toy_policy.as_uri()
    )
    assert "does not exist" in cli("translate", "--model", (tmp_path / "none").as_uri()).error
    assert "Cannot open nosuch://a" in cli("evaluate", *given, "--out", "nosuch://a").error


def test_output_never_goes_into_a_jobs_working_directory(cli, tmp_path, monkeypatch):
    cache = tmp_path / "runtime_resources" / "working_dir_files" / "_ray_pkg_1"
    cache.mkdir(parents=True)
    monkeypatch.chdir(cache)
    assert "which Ray deletes" in cli("run", "multi30k-en-de", "--out", "runs/de").error


def test_a_full_disk_leaves_the_last_checkpoint_whole(cli, toy_corpus, tmp_path):
    """A limit on file size makes writes fail halfway, as a full disk does."""
    options = ["train-lm", "--corpus", toy_corpus.folder, "--language=en", "--out", tmp_path]
    options += ["dim=32", "epochs=3", "checkpoint_steps=5"]
    assert cli(*options).ok
    shutil.rmtree(tmp_path / "lm")
    older, newer = checkpoints(tmp_path / "checkpoints/lm-en")
    shutil.rmtree(newer)
    before = {path.name: path.read_bytes() for path in older.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["model.safetensors"]) + 100, limits[1]))
    try:
        result = cli(*options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in result.error and list(older.parent.iterdir()) == [older]
    assert {path.name: path.read_bytes() for path in older.iterdir()} == before
    assert "Resuming from step" in cli(*options).err and (tmp_path / "lm/en/lm.json").exists()


def test_the_runtime_env_installs_the_packages_dependencies():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert (
        yaml.safe_load((ROOT / "deploy/runtime-env.yaml").read_text())["pip"]
        == project["dependencies"]
    )
