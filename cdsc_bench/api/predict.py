"""Fit a method on a labelled file, and label the rows of another file."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.data.tabular.data_file import DataFile, DataLike, to_data_file
from cdsc_bench.data.tabular.names import normalize_name
from cdsc_bench.data.tabular.parsed_file import parse_data
from cdsc_bench.data.tabular.target_chunks import TargetChunk, load_target_chunks
from cdsc_bench.data.tabular.writers import write_table
from cdsc_bench.errors import (
    InputError,
    make_unknown_name_error,
)
from cdsc_bench.evaluation.entry_spec import resolve_entry_specs
from cdsc_bench.execution.configured_entry import ConfiguredEntry, configure_entries
from cdsc_bench.execution.executors.in_process import InProcessExecutor
from cdsc_bench.models.output_file import check_output_file
from cdsc_bench.models.saved_model import PREDICTION_COLUMNS, PROBABILITY_DIGITS, Prediction
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import MethodLike
from cdsc_bench.system.arguments import ensure_list
from cdsc_bench.system.file_io import reject_input_as_output
from cdsc_bench.system.paths import StrPath
from cdsc_bench.training.final_fit import FinalFit, fit_final_method


def predict(
    method: MethodLike,
    source: DataLike,
    target: DataLike,
    output: StrPath | None = None,
    *,
    domains: Iterable[str] = (),
    select: str | None = None,
    seed: int = 0,
    backend: str = "auto",
    plugins: Iterable[StrPath] = (),
) -> list[Prediction]:
    """Fit a method on a labelled source, adapt it to a target, and label the target's rows.

    Args:
        method: A name such as `"mla:clusters=3"`, a sweep with a selection rule, a `Method`
            subclass or an instance.
        source: The labelled data: a path, a `DataFile`, a DataFrame or a Hugging Face dataset.
        target: The rows to label, as any of those or as a list of texts. Unless it is a
            `DataFile`, it has the text column of `source`.
        output: A file to write, with the rows and columns of `target` followed by the columns
            `predicted_label` and `predicted_probability`. Its suffix selects the format.
        domains: The domains of `source` to train on. By default, all of them.
        select: The rule that selects a setting of a sweep: `"source"`, `"weighted"` or
            `"reverse"`.
        seed: The seed of the fit.
        backend: A backend's name, or `"auto"` for the best available one that the method supports.
        plugins: The paths of plugin files to load.

    Returns:
        A prediction for each row of `target`, in order.

    Raises:
        InputError: An argument or a file is invalid, or `output` is one of the input files.
        TrainingError: The method raises, or returns the same probabilities for every text.
    """
    source = to_data_file(source)
    target = to_data_file(target, text_column=source.text_column if source.header else "text")
    configured_entry = _configure_method(method, select, backend, Registry(plugins))
    chunks = load_target_chunks(target)
    output_path = None if output is None else Path(output).expanduser()
    if output_path:
        check_output_file(output_path, PREDICTION_COLUMNS, target, chunks[0])
        reject_input_as_output(output_path, source.list_files())
    texts = [text for chunk in chunks for text in chunk.texts]
    source_rows, class_names = _read_source_rows(source, ensure_list(domains))
    fit = fit_final_method(configured_entry, source_rows, texts, seed)
    predictions = _build_predictions(fit, class_names, texts)
    if output_path:
        _write_predictions(output_path, chunks, predictions)
    return predictions


def _configure_method(
    method: MethodLike, select: str | None, backend: str, registry: Registry
) -> ConfiguredEntry:
    specs = resolve_entry_specs([method], registry.methods, select)
    if len(specs) > 1:
        raise InputError(f"{method} has {len(specs)} settings. Give one, or choose with --select.")
    return configure_entries(specs, backend, registry.backends, InProcessExecutor())[0]


def _read_source_rows(source: DataFile, domains: Sequence[str]) -> tuple[list[Row], dict[str, str]]:
    """Return the labelled rows of `domains`, and the file's spelling of each normalized label."""
    parsed_file = parse_data(source, max_domains=None)
    requested_domains = set(map(normalize_name, domains)) or set(parsed_file.domains)
    if unknown_domains := requested_domains - set(parsed_file.domains):
        raise make_unknown_name_error("source domain", min(unknown_domains), parsed_file.domains)
    rows = [row for row in parsed_file.rows if row.label and row.domain in requested_domains]
    if len({row.label for row in rows}) < 2:
        raise InputError(
            f"The source domains {sorted(requested_domains)} have only one class, "
            f"{rows[0].label!r}. Add another domain."
        )
    return rows, parsed_file.display_names


def _build_predictions(
    fit: FinalFit, class_names: dict[str, str], texts: list[str]
) -> list[Prediction]:
    labels = [class_names[name] for name in fit.source.classes]
    predictions_by_text = {
        text: Prediction(labels[row.argmax()], round(float(row.max()), PROBABILITY_DIGITS))
        for text, row in zip(fit.target.texts, fit.probabilities, strict=True)
    }
    return [predictions_by_text.get(text, Prediction()) for text in texts]


def _write_predictions(
    output_path: Path, chunks: Sequence[TargetChunk], predictions: Sequence[Prediction]
) -> None:
    target_rows = (cells for chunk in chunks for cells in chunk.rows)
    rows = [
        [*cells, *prediction] for cells, prediction in zip(target_rows, predictions, strict=True)
    ]
    write_table(output_path, [*chunks[0].header, *PREDICTION_COLUMNS], rows)
