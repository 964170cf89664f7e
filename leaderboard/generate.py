"""Print leaderboard/README.md, from the shipped entries alone."""

import sys

import cdsc_bench

SUITES = (
    "amazon20",
    "amazon20-shift",
    "amazon12",
    "amazon-multi12",
    "newsgroups6",
    "reviews30",
    "pheme5",
    "crisis19",
    "cls18",
)
INTRODUCTION = """\
# Leaderboard

`make leaderboard` generates this page from the entries in [cdsc_bench_entries](cdsc_bench_entries).
[The guide](../docs/guides/leaderboard.md) explains the columns and the commands.
"""


def render_readme() -> str:
    """Return the Markdown tables of every suite in `SUITES`."""
    parts = [INTRODUCTION]
    for suite in SUITES:
        leaderboard = cdsc_bench.leaderboard(suite, places=["shipped"])
        parts += [
            f"## {suite}\n\n{leaderboard.benchmark.suite.description}\n",
            cdsc_bench.render(leaderboard, "markdown"),
            cdsc_bench.render(leaderboard, "markdown", against="no-adaptation"),
        ]
    return "\n".join(parts)


if __name__ == "__main__":
    sys.stdout.buffer.write(render_readme().encode())
