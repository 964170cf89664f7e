"""Published content contains no local directory, whatever characters its path has."""

import json
import re

import pytest

from cdsc_bench import DataFile, leaderboard, render, study, submit

from support.helpers import run_in_process, write_method
from support.tables import REVIEWS, format_delimited, save_file


@pytest.mark.parametrize("name", ["o'brien", 'o\'b "r" \\1|ien'])
def test_a_page_a_study_and_a_submission_contain_no_directory(name, tmp_path, workspace):
    directory = tmp_path / f"secret-{name}-secret" / "secret"
    directory.mkdir(parents=True)
    rows = [row for row in REVIEWS if row.domain in ("books", "dvd", "kitchen")]
    data = DataFile(save_file(directory / "it's.csv", format_delimited(rows)))
    plugins = [write_method(directory / "custom.py", extra="note: str = ''")]
    method = f"custom:note={json.dumps(str(data.path))}"
    (entry,) = run_in_process(data, [method], seeds=1, plugins=plugins).entries
    study("transferability", data, method, seeds=1, plugins=plugins, debug=True, mlflow=False)

    page = render(leaderboard(data, plugins=plugins), "html")
    submission = submit(entry.name, data, plugins=plugins, to="public")
    (study_file,) = workspace.glob("studies/*/*.json")
    for content in page, submission.read_text(), study_file.read_text():
        assert "local/it's.csv" in content
        assert not re.findall(f".{{20}}(?:secret|{tmp_path.name})", content)
    assert "secret" not in submission.name
