"""An atomic write changes a file's content and nothing else about it."""

import os
import stat
from pathlib import Path

import pytest

from cdsc_bench.system.file_io import replacing, write_atomic


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_an_overwritten_file_keeps_its_mode_and_its_symlink(mode):
    target, link = Path("shared/out.csv"), Path("link.csv")
    link.symlink_to(target)
    write_atomic(link, b"old")
    target.chmod(mode)
    with replacing(link) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == mode
        file.write(b"new")
        file.flush()
        assert target.read_bytes() == b"old"
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", mode)


def test_a_named_pipe_is_written_to_and_not_replaced():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomic(Path("pipe"), b"rows")
        assert reader.read() == b"rows"
