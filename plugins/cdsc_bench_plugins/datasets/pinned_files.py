"""Downloads that are pinned to a commit and a checksum."""

from pathlib import Path

from cdsc_bench import Download


def get_pinned_downloads(repository: str, commit: str, directory: str) -> list[Download]:
    """List the files of `pinned_files.sha256` in one directory of a GitHub repository.

    Args:
        repository: The repository, as `owner/name`.
        commit: The commit hash to download from.
        directory: The path prefix of the files in the repository.

    Returns:
        A download with its checksum for each file.
    """
    base_url = f"https://raw.githubusercontent.com/{repository}/{commit}"
    lines = Path(__file__).with_suffix(".sha256").read_text().splitlines()
    return [
        Download(f"{base_url}/{path}", checksum, path)
        for checksum, path in map(str.split, lines)
        if path.startswith(directory)
    ]
