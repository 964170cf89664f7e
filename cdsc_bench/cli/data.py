"""`cdsc-bench data`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

import cdsc_bench
from cdsc_bench.cli import completion, options

if TYPE_CHECKING:
    from cdsc_bench.data.corpus import Corpus


@click.group()
def data() -> None:
    """Download, import, export and audit corpora.

    Corpora are stored in $CDSC_BENCH_DATA, by default the user data directory.
    """


@data.command()
@click.argument("dataset", shell_complete=completion.make_completer("datasets"))
@options.plugin_option
def fetch(dataset: str, plugins: tuple[str, ...]) -> None:
    """Download a dataset, unless it is already stored."""
    _print_corpus_summary(dataset, cdsc_bench.fetch_dataset(dataset, plugins=plugins))


@data.command("import")
@click.argument("dataset", shell_complete=completion.make_completer("datasets"))
@click.argument("path", type=click.Path())
@options.plugin_option
def import_(dataset: str, path: str, plugins: tuple[str, ...]) -> None:
    """Import a dataset from an archive or directory in the upstream layout."""
    _print_corpus_summary(dataset, cdsc_bench.import_dataset(dataset, path, plugins=plugins))


@data.command()
@options.add_benchmark_options
@options.from_option
@options.workspace_option
@options.text_format_option
def audit(format: str, **arguments: Any) -> None:
    """Count a suite's duplicates, conflicting labels and source-target overlap."""
    click.echo(cdsc_bench.render(cdsc_bench.audit(**arguments), format), nl=False)


@data.command()
@options.add_benchmark_options
@options.add_task_options
@click.option(
    "--seed",
    type=click.IntRange(min=0),
    metavar="N",
    help="The seed that draws the training rows under a source size.  [default: 0]",
)
@click.option("--unlabelled", is_flag=True, help="Add the unlabelled texts to adapt to.")
@click.option(
    "--output",
    required=True,
    type=click.Path(dir_okay=False),
    help="A .parquet or .jsonl file, which keeps texts exactly, or a .csv, .tsv or .xlsx file.",
)
def export(**arguments: Any) -> None:
    """Write a suite's documents, with the IDs that `score` needs.

    The columns are id, domain, text and label. With --task, --leave-one-out or --seed, each task's
    rows follow in turn, with the further columns task, seed and split: train, test or unlabelled.
    """
    row_count = len(cdsc_bench.export_data(**arguments))
    click.echo(f"Wrote {row_count:,} rows to {arguments['output']}.")


def _print_corpus_summary(dataset: str, corpus: Corpus) -> None:
    label_index = corpus.label_index
    click.echo(
        f"{dataset}: {len(label_index.label):,} documents, {len(label_index.domains)} domains, "
        f"{len(label_index.classes)} classes, digest {label_index.digest}"
    )
