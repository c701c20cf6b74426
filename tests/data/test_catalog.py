"""Named corpora, from small archives of the published layout served on loopback."""

import gzip
import io
import tarfile
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from simultrans.data.catalog import corpus_files, monolingual_files
from simultrans.data.downloads import download
from simultrans.data.readers import read_rows
from simultrans.data.text import read_lines
from simultrans.errors import UserError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        site = self.server
        site.requests.append((self.path, self.headers["Range"]))
        if self.path not in site.files:
            return self.send_error(404)
        start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and site.ranges else 0
        body = site.files[self.path][start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: site.cuts.pop() if site.cuts else None])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def site(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests, server.cuts, server.ranges = {}, [], [], True
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("SIMULTRANS_MIRROR", server.url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def archive(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as tar:
        for name, text in members.items():
            entry = tarfile.TarInfo(name)
            data = text if isinstance(text, bytes) else text.encode()
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def read(name, languages, data_dir=None):
    files = corpus_files(name, languages, data_dir)
    return {split: [row.texts for row in read_rows(files[split], languages)] for split in files}


@pytest.mark.parametrize("other", ["de", "fr"])
def test_europarl_and_newstest(site, other):
    def sgml(text):
        return f'<srcset setid="x">\n<doc docid="1">\n<p>\n<seg id="1">{text}</seg>\n</p>\n</doc>\n'

    stem = f"test-full/newstest2014-{other}en"
    site.files = {
        f"/europarl/{other}-en.tgz": archive(
            {f"europarl-v7.{other}-en.{x}": f"train {x}\n" for x in ("en", other)}
        ),
        "/wmt14/dev.tgz": archive({f"dev/newstest2011.{x}": f"test {x}\n" for x in ("en", other)}),
        "/wmt14/test-full.tgz": archive(
            {f"{stem}-src.en.sgm": sgml("R&amp;D"), f"{stem}-ref.{other}.sgm": sgml("F & E")}
        ),
    }
    expected = {
        "train": [("train en", f"train {other}")],
        "valid": [("R&D", "F & E")],
        "test": [("test en", f"test {other}")],
    }
    assert read("europarl", ("en", other)) == expected
    assert read("europarl", ("en", other)) == expected
    assert len(site.requests) == 3, "Each archive is fetched once."


def test_wmt14_with_its_monolingual_text(site):
    sides = ("en", "fr")
    giga = {f"giga-fren.release2.fixed.{x}.gz": gzip.compress(f"train {x}".encode()) for x in sides}
    stem = "test-full/newstest2014-fren"
    site.files = {
        "/wmt14/training-giga-fren.tar": gzip.decompress(archive(giga)),
        "/wmt14/dev.tgz": archive({f"dev/newstest2013.{x}": f"valid {x}\n" for x in sides}),
        "/wmt14/test-full.tgz": archive(
            {f"{stem}-src.en.sgm": "<seg>test en</seg>", f"{stem}-ref.fr.sgm": "<seg>test fr</seg>"}
        ),
    } | {f"/wmt14/news.2012.{x}.shuffled.gz": gzip.compress(x.encode()) for x in sides}
    assert read("wmt14", sides) == {s: [(f"{s} en", f"{s} fr")] for s in ("train", "valid", "test")}
    assert [list(read_lines(p)) for p in monolingual_files("wmt14", sides, None)] == [
        ["en"],
        ["fr"],
    ]


def test_kftt_from_a_data_dir_needs_no_download(site, tmp_path):
    names = {"train": "train", "valid": "dev", "test": "test"}
    members = {
        f"kftt-data-1.0/data/tok/kyoto-{name}.{x}": f"{name} {x}\n"
        for name in names.values()
        for x in ("ja", "en")
    }
    expected = {split: [(f"{name} ja", f"{name} en")] for split, name in names.items()}
    (tmp_path / "kftt").mkdir()
    (tmp_path / "kftt" / "kftt-data-1.0.tar.gz").write_bytes(archive(members))
    assert read("kftt", ("ja", "en"), tmp_path) == expected
    assert not site.requests
    site.files = {"/kftt/kftt-data-1.0.tar.gz": archive(members)}
    assert read("kftt", ("ja", "en")) == expected


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(site, tmp_path, ranges):
    body = bytes(range(256)) * 1000
    site.files, site.cuts, site.ranges = {"/big": body}, [40_000] * 3, ranges
    arguments = (f"{site.url}/big", tmp_path / "big", sha256(body).hexdigest())
    with pytest.raises(UserError, match="again to resume"):
        download(*arguments)
    assert not (tmp_path / "big").exists()
    assert download(*arguments).read_bytes() == body
    assert site.requests[-1][1].startswith("bytes=")


def test_wrong_or_missing_files_are_refused(site, tmp_path):
    with pytest.raises(UserError, match=r"HTTP 404.*--data-dir"):
        corpus_files("tanaka", ("ja", "en"))
    site.files = {"/tanaka/train.ja": b"not the corpus"}
    with pytest.raises(UserError, match="checksum"):
        corpus_files("tanaka", ("ja", "en"))
    (tmp_path / "tanaka").mkdir()
    (tmp_path / "tanaka" / "train.ja").write_text("not the corpus")
    with pytest.raises(UserError, match="differs from the published file"):
        corpus_files("tanaka", ("ja", "en"), tmp_path)
    with pytest.raises(UserError, match="has no en-fr"):
        corpus_files("tanaka", ("en", "fr"))
