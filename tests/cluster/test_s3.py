"""`--out s3://…`, against a SeaweedFS server on loopback."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, suppress

import pyarrow.fs
import pytest
import toy
from serving import eventually

from simultrans.cluster import lease, storage
from simultrans.errors import UserError

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("weed"), reason="needs SeaweedFS's `weed` on the PATH"),
]
KEY, SECRET = "tests", "not-to-be-printed"
PORTS = ["s3.port", "master.port", "volume.port", "filer.port"]

# It stands still at its second checkpoint, so that it cannot finish before it is killed.
HELD_DRIVER = """
import time
from simultrans import checkpoints
from simultrans.cli.main import main
from simultrans.cluster import storage

storage.MIRROR_SECONDS, listed = 0.2, checkpoints.checkpoints
checkpoints.checkpoints = lambda f: time.sleep(600) if len(listed(f)) > 1 else listed(f)
main()
"""


class Store:
    def __init__(self, folder):
        self.folder = folder
        with ExitStack() as stack:
            names = [*PORTS, *(f"{name}.grpc" for name in PORTS)]
            taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in names]
            self.ports = {name: s.getsockname()[1] for name, s in zip(names, taken, strict=True)}
        user = {"credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [{"name": KEY, **user}]}))
        self.endpoint = f"127.0.0.1:{self.ports['s3.port']}"
        self.fs = pyarrow.fs.S3FileSystem(
            access_key=KEY,
            secret_key=SECRET,
            region="us-east-1",
            scheme="http",
            endpoint_override=self.endpoint,
            allow_bucket_creation=True,
        )

    def start(self):
        options = ["-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
        options += ["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-volume.max=64"]
        options += ["-master.volumeSizeLimitMB=16", "-volume.minFreeSpace=0"]
        options += [f"-{name}={port}" for name, port in self.ports.items()]
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                ["weed", "server", *options], cwd=self.folder, stdout=log, stderr=log
            )
        eventually(self._takes_writes)

    def _takes_writes(self):
        with suppress(OSError):
            self.fs.create_dir("runs")
            with self.fs.open_output_stream("runs/probe") as probe:
                probe.write(os.urandom(4096))
            return True

    def kill(self):
        self.process.kill()
        self.process.wait()

    def uri(self, name, secret=SECRET):
        options = f"region=us-east-1&scheme=http&endpoint_override={self.endpoint}"
        return f"s3://{KEY}:{secret}@runs/{name}?{options}"

    def read(self, name):
        with suppress(FileNotFoundError), self.fs.open_input_stream(f"runs/{name}") as stream:
            return stream.readall()
        return b""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        store = Store(tmp_path_factory.mktemp("s3"))
        try:
            store.start()
            yield store
        finally:
            store.kill()


def test_a_killed_driver_resumes_and_a_second_writer_is_refused(
    store, cli, toy_corpus, monkeypatch
):
    options = ["train-lm", "--corpus", toy_corpus.folder, "--language=en"]
    options += ["--out", store.uri("lm"), "dim=32", "epochs=4"]
    with subprocess.Popen([toy.command()[0], "-c", HELD_DRIVER, *map(str, options)]) as driver:
        try:
            eventually(lambda: b"progress.json" in store.read("lm/mirror.json"))
            refused = cli(*options)
        finally:
            driver.kill()
    assert "Another command is writing to s3://runs/lm" in refused.error
    assert not store.read("lm/lm/en/lm.json")

    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.2)
    again = cli(*options)
    assert "Resuming from step" in again.err and again.out.startswith("s3://runs/lm/lm/en?")
    assert json.loads(store.read("lm/lm/en/lm.json"))["format_version"] == 1
    assert SECRET not in refused.error + refused.err + again.out + again.err
    assert SECRET.encode() not in store.read("lm/manifest.json")


@pytest.mark.long
def test_work_goes_on_while_the_store_is_down(store, monkeypatch):
    warnings = []
    monkeypatch.setattr(storage, "MIRROR_SECONDS", 0.2)
    monkeypatch.setattr(storage, "say", warnings.append)
    with storage.mirrored(store.uri("outage")) as folder:
        (folder / "before").write_text("1")
        eventually(lambda: b"before" in store.read("outage/mirror.json"))
        store.kill()
        (folder / "during").write_text("2")
        eventually(lambda: warnings)
        store.start()
    assert "Trying again" in warnings[0] and SECRET not in warnings[0]
    assert (store.read("outage/before"), store.read("outage/during")) == (b"1", b"2")


@pytest.mark.long
def test_more_objects_than_a_listing_holds(store):
    files = {f"part-{i % 7}/{i}.txt": str(i) for i in range(1100)}
    with storage.mirrored(store.uri("many")) as folder:
        for name, text in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)
    store.fs.delete_file("runs/many/mirror.json")  # As a folder that another tool uploaded.
    with storage.mirrored(store.uri("many")) as folder:
        assert {str(p.relative_to(folder)): p.read_text() for p in folder.glob("*/*")} == files


def test_wrong_keys_get_one_message(store):
    with (
        pytest.raises(UserError, match="credentials") as caught,
        storage.mirrored(store.uri("denied", secret="wrong-secret")),
    ):
        pass
    assert "wrong-secret" not in str(caught.value)
