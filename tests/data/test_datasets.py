"""Downloading, importing and parsing datasets."""

import hashlib
import io
import shutil
import tarfile
from collections import Counter
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from cdsc_bench import Download, InputError, fetch_dataset, import_dataset
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.registry.discovery import Registry
from cdsc_bench_plugins.datasets.amazon4 import Amazon4
from cdsc_bench_plugins.datasets.amazon_dev import AmazonDev
from cdsc_bench_plugins.datasets.newsgroups import Newsgroups

from support.helpers import require_datasets, run_in_process
from support.servers import find_free_port, start_web_server

CONTENT = b"1\tgood &amp; cheap\n0\tbad\x1a\n"
FILE = "data/fdu-mtl/baby.task.test"


@pytest.fixture
def small_dataset(monkeypatch, empty_data_directory):
    """Reduce `amazon-dev` to one file of two reviews."""
    monkeypatch.setattr(AmazonDev, "layout", [FILE])
    monkeypatch.setattr(AmazonDev, "size", 2)
    monkeypatch.setattr(AmazonDev, "digest", None)


@pytest.fixture
def set_download(small_dataset, monkeypatch):
    def patch_downloads(url, content=CONTENT, path=FILE, archive=False):
        download = Download(url, hashlib.sha256(content).hexdigest(), path, archive)
        monkeypatch.setattr(AmazonDev, "downloads", [download])

    return patch_downloads


def build_tar_archive():
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        member = tarfile.TarInfo(FILE)
        member.size = len(CONTENT)
        archive.addfile(member, io.BytesIO(CONTENT))
    return buffer.getvalue()


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    request_counts = Counter()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            bodies = {
                "/page": b"<html>Sign in</html>",
                "/truncated": CONTENT[:9],
                "/tar": build_tar_archive(),
            }
            body = bodies.get(self.path, CONTENT)
            request_counts[self.path] += 1
            statuses = {"/forbidden": 403, "/down": 500}
            if request_counts[self.path] <= 2:
                statuses["/flaky"] = 503
            self.send_response(statuses.get(self.path, 200))
            self.send_header("Content-Length", len(CONTENT if self.path == "/truncated" else body))
            self.end_headers()
            self.wfile.write(body)

    with start_web_server(Handler) as address:
        yield address


def test_a_dataset_downloads_once_and_then_works_offline(set_download, server):
    set_download(f"{server}/file")
    assert sorted(fetch_dataset("amazon-dev").text_index.texts) == ["bad", "good & cheap"]
    set_download(f"http://127.0.0.1:{find_free_port()}/file")
    assert len(fetch_dataset("amazon-dev").text_index.texts) == 2


def test_a_download_is_retried_after_a_server_error(set_download, server):
    set_download(f"{server}/flaky")
    assert len(fetch_dataset("amazon-dev").label_index.label) == 2


def test_a_downloaded_archive_is_extracted(set_download, server):
    set_download(f"{server}/tar", build_tar_archive(), path="all.tar", archive=True)
    assert len(fetch_dataset("amazon-dev").text_index.texts) == 2


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/forbidden", "403"),
        ("/down", "500"),
        ("/page", "checksum"),
        ("/truncated", "interrupted"),
        ("", "unreachable"),
    ],
)
def test_a_failed_download_leaves_no_file_and_suggests_import(
    set_download, server, path, cause, empty_data_directory
):
    set_download(server + path if path else f"http://127.0.0.1:{find_free_port()}/file")
    with pytest.raises(InputError, match=f"{cause}.*cdsc-bench data import amazon-dev PATH"):
        fetch_dataset("amazon-dev")
    assert [file.name for file in empty_data_directory.rglob("*.*")] == ["amazon-dev.lock"]


@pytest.fixture
def upstream_file(tmp_path):
    file = tmp_path / "in" / "repo-master" / FILE
    file.parent.mkdir(parents=True)
    file.write_bytes(CONTENT)
    return file


def test_import_accepts_archives_directories_and_any_line_ending(small_dataset, upstream_file):
    paths = [
        shutil.make_archive("all", archive_format, "in") for archive_format in ("zip", "gztar")
    ]
    paths += upstream_file.parents[:4]
    digests = {import_dataset("amazon-dev", path).label_index.digest for path in paths}
    upstream_file.write_bytes(b"\xef\xbb\xbf" + CONTENT.replace(b"\n", b" \r\n\r\n"))
    assert digests == {import_dataset("amazon-dev", "in").label_index.digest}


def test_import_ignores_files_outside_the_directory(small_dataset, monkeypatch):
    monkeypatch.setattr(AmazonDev, "layout", ["*.test"])
    Path("input/inner").mkdir(parents=True)
    Path("baby.task.test").write_bytes(b"1\tstray\n0\tfile\n")
    with pytest.raises(InputError, match="is incomplete"):
        import_dataset("amazon-dev", "input")


def test_a_failed_import_names_the_cause_and_keeps_the_existing_copy(
    small_dataset, upstream_file, tmp_path
):
    digest = import_dataset("amazon-dev", "in").label_index.digest
    (tmp_path / "truncated.tar").write_bytes(build_tar_archive()[:520])
    (tmp_path / "empty").mkdir()
    upstream_file.write_bytes(CONTENT.splitlines()[0])
    for path, cause in [
        ("in", "1 document, not 2"),
        ("truncated.tar", "extract"),
        ("missing", "no file"),
    ]:
        with pytest.raises(InputError, match=cause):
            import_dataset("amazon-dev", path)
    with pytest.raises(InputError, match=f"no file matches {FILE}"):
        import_dataset("amazon-dev", "empty")
    assert fetch_dataset("amazon-dev").label_index.digest == digest


def test_an_amazon4_document_contains_only_the_title_and_the_text(tmp_path, monkeypatch):
    monkeypatch.setattr(Amazon4, "layout", ["kitchen_&_housewares/negative.review"])
    (tmp_path / "kitchen_&_housewares").mkdir()
    (tmp_path / Amazon4.layout[0]).write_text(
        "<review>\n<rating>\n1.0\n</rating>\n<title>\nPot & lid\n</title>\n<date>\nMay\n</date>\n"
        "<review_text>\nIt is <b\n\n&quot;thin&quot;\n</review_text>\n</review>\n"
    )
    corpus = build_corpus(encode_rows(Amazon4().read(tmp_path)))
    assert corpus.text_index.texts == ['Pot & lid It is <b "thin"']
    assert (corpus.label_index.domains, corpus.label_index.classes) == (("kitchen",), ("negative",))


def test_headers_and_group_names_are_removed_from_a_post(tmp_path):
    post = tmp_path / "20news-bydate-test" / "sci.med" / "1"
    post.parent.mkdir(parents=True)
    post.write_bytes(b"From: someone\nSubject: x\n\nAsk sci.med or the caf\xe9.")
    ((text, label, domain),) = Newsgroups().read(tmp_path)
    assert (text.split(), label, domain) == (["Ask", "or", "the", "café."], "sci", "sci.med")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=require_datasets(name))
        for name in ("amazon5", "amazon4", "amazon-dev", "newsgroups")
    ],
)
def test_the_real_corpora_have_their_pinned_digests(name):
    assert fetch_dataset(name).label_index.digest == Registry().datasets[name].digest


@require_datasets("amazon5")
def test_amazon5_has_the_known_number_of_duplicates():
    label_index = fetch_dataset("amazon5").label_index
    text_ids_by_domain = {
        domain: label_index.text[label_index.get_row_indices([domain])]
        for domain in label_index.domains
    }
    assert [len(set(text_ids)) for text_ids in text_ids_by_domain.values()] == [
        5845,
        5717,
        5708,
        5824,
        4219,
    ]
    assert np.isin(text_ids_by_domain["video"], text_ids_by_domain["dvd"]).sum() == 703


def test_demo_accuracy_is_lower_between_dissimilar_domains():
    leaderboard = run_in_process("demo", ["no-adaptation"]).leaderboard
    tasks = leaderboard.entries[0].tasks
    assert leaderboard.synthetic
    assert tasks["books->dvd"]["accuracy"] > tasks["books->kitchen"]["accuracy"] > 0.6
