"""Corpus downloads, from a local test server."""

import functools
import hashlib
import http.server
import io
import shutil
import tarfile
import threading

import pytest

from corpora import CorpusError, read_corpus
from corpora.download import CORPUS_SOURCES, download_corpus


@pytest.fixture
def server(tmp_path):
    """An HTTP server for `tmp_path` that records the requested paths."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            httpd.requested_paths.append(self.path)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=tmp_path)) as httpd:
        httpd.requested_paths, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}"
        threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
        yield httpd
        httpd.shutdown()


@pytest.fixture
def mirror(server, tmp_path):
    """A function that publishes a tar archive and returns its URL."""

    def publish(member):
        with tarfile.open(tmp_path / "a.tar.gz", "w:gz") as archive:
            archive.addfile(tarfile.TarInfo(member), io.BytesIO())
        return f"{server.url}/a.tar.gz"

    return publish


@pytest.fixture
def esc50(tmp_path):
    root = tmp_path / "site" / "ESC-50-master"
    listing = "filename,category,esc10,src_file\n1.wav,dog,True,9\n2.wav,cat,False,8\n"
    for name, text in {"meta/esc50.csv": listing, "LICENSE": "credits", "audio/1.wav": "", "audio/2.wav": ""}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_esc10_fetches_no_non_commercial_clips(server, esc50, tmp_path, monkeypatch):
    source = CORPUS_SOURCES["esc10"]._replace(url=f"{server.url}/site/{esc50.name}")
    monkeypatch.setitem(CORPUS_SOURCES, "esc10", source)
    assert [utterance.group for utterance in read_corpus(download_corpus("esc10", tmp_path / "data"))] == ["dog"]
    assert sorted(path.rpartition("/")[2] for path in server.requested_paths) == ["1.wav", "LICENSE", "esc50.csv"]


def test_only_esc10_is_extracted_from_an_esc50_mirror(server, esc50, tmp_path):
    shutil.make_archive(tmp_path / "master", "zip", esc50.parent)
    assert len(read_corpus(download_corpus("esc10", tmp_path / "data", url=f"{server.url}/master.zip"))) == 1
    assert sorted(path.name for path in (tmp_path / "data").rglob("*.*")) == ["1.wav", "esc50.csv"]


def test_metadata_path_traversal_is_rejected(server, esc50, tmp_path, monkeypatch):
    (esc50 / "meta" / "esc50.csv").write_text("filename,esc10\n../../escaped,True\n")
    source = CORPUS_SOURCES["esc10"]._replace(url=f"{server.url}/site/{esc50.name}")
    monkeypatch.setitem(CORPUS_SOURCES, "esc10", source)
    with pytest.raises(CorpusError, match="invalid filename"):
        download_corpus("esc10", tmp_path / "data")


def test_download_is_verified_and_extracted(tmp_path, mirror, monkeypatch):
    url = mirror("an4/wav/3_x_0.wav")
    with pytest.raises(CorpusError, match="does not match the known hash"):
        download_corpus("an4", tmp_path / "data", url=url)
    checksum = hashlib.sha256((tmp_path / "a.tar.gz").read_bytes()).hexdigest()
    monkeypatch.setitem(CORPUS_SOURCES, "an4", CORPUS_SOURCES["an4"]._replace(checksum=checksum))
    assert [utterance.text for utterance in read_corpus(download_corpus("an4", tmp_path / "data", url=url))] == ["3"]


def test_archive_path_traversal_is_rejected(tmp_path, mirror):
    with pytest.raises(CorpusError, match="outside the destination"):
        download_corpus("speechocean762", tmp_path / "data", url=mirror("../../escaped"))
    assert not (tmp_path / "escaped").exists()
