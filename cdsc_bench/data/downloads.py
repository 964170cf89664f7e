"""Download a dataset's files, verify their checksums and extract archives."""

from __future__ import annotations

import shutil
import tarfile
import zipfile
import zlib
from pathlib import Path
from urllib.parse import urlsplit

from cdsc_bench.contracts.dataset import Dataset, Download
from cdsc_bench.errors import CorruptFileError, InputError

DOWNLOAD_SCHEMES = ("https", "http", "ftp", "sftp", "doi")
DOWNLOAD_RETRY_COUNT = 3
"""pooch retries a failed download this many times, after 1, 2 and 3 seconds."""


def download_dataset(dataset: Dataset, directory: Path) -> None:
    """Download the files of `dataset` into `directory`, and extract those that are archives.

    Raises:
        InputError: A request fails, or a file cannot be written.
        CorruptFileError: A file has the wrong checksum, or cannot be extracted.
    """
    advice = f"No file was saved. Try again later. Or: {format_import_advice(dataset)}"
    for download in dataset.downloads:
        try:
            path = _download_file(download, directory)
        except OSError as error:  # The errors of `requests` are subclasses.
            raise InputError(
                f"Can't download {download.url}: {_describe_error(error)}. {advice}"
            ) from None
        except ValueError:
            raise CorruptFileError(
                f"Can't download {download.url}: the checksum is not {download.sha256}, so the "
                f"response is truncated or is a different file. {advice}"
            ) from None
        if download.archive:
            extract_archive(path, directory)


def extract_archive(archive: Path, directory: Path) -> None:
    """Extract a tar or zip `archive` into `directory`, or raise `CorruptFileError`."""
    try:
        if zipfile.is_zipfile(archive):
            shutil.unpack_archive(archive, directory, "zip")
        else:
            shutil.unpack_archive(archive, directory, "tar", filter="data")
    except (shutil.ReadError, tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise CorruptFileError(
            f"Can't extract {archive.name}: {error}. "
            "Pass a complete tar or zip archive, or a directory."
        ) from None


def format_import_advice(dataset: Dataset) -> str:
    """Return the sentence of an error message that explains how to import `dataset`."""
    return f"Obtain a complete copy and run: cdsc-bench data import {dataset.name} PATH"


def _download_file(download: Download, directory: Path) -> Path:
    import pooch

    pooch.get_logger().setLevel("WARNING")
    if urlsplit(download.url).scheme not in DOWNLOAD_SCHEMES:
        raise InputError(
            f"Can't download {download.url}: its scheme is not {', '.join(DOWNLOAD_SCHEMES)}."
        )
    path = directory / download.path
    pooch.Pooch(
        path.parent,
        base_url="",
        registry={path.name: download.sha256},
        urls={path.name: download.url},
        retry_if_failed=DOWNLOAD_RETRY_COUNT,
    ).fetch(path.name)
    return path


def _describe_error(error: OSError) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server returned HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, requests.ConnectionError | requests.Timeout):
        return "the server is unreachable"
    if isinstance(error, requests.RequestException):
        return "the transfer was interrupted"
    return error.strerror or str(error)
