"""Fit a method on all labelled rows, and adapt it to a target. `predict` shares this stage."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from cdsc_bench.contracts.dataset import Row
from cdsc_bench.contracts.documents import Documents, LabelledDocuments
from cdsc_bench.contracts.method import Method
from cdsc_bench.data.corpus import build_corpus, encode_rows
from cdsc_bench.errors import TrainingError, format_exception, logger
from cdsc_bench.evaluation.fitting import fit_clone, open_fit_context, predict_probabilities
from cdsc_bench.evaluation.model_selection import SelectedMethod, get_chosen_name
from cdsc_bench.execution.configured_entry import ConfiguredEntry
from cdsc_bench.numerics import Array, np


@dataclass(frozen=True, eq=False)
class FinalFit:
    """A fitted method, its inputs, and its probabilities for `target`."""

    method: Method
    source: LabelledDocuments
    target: Documents
    probabilities: Array


def fit_final_method(
    configured_entry: ConfiguredEntry, source_rows: Iterable[Row], texts: Iterable[str], seed: int
) -> FinalFit:
    """Fit through a corpus, so that the fit equals that of a run on the same data.

    Args:
        configured_entry: The method and its backend.
        source_rows: The rows to train on. Unlabelled ones are ignored.
        texts: The target's texts. Empty ones are ignored.
        seed: The seed of the fit.

    Raises:
        TrainingError: The method raises, or returns the same probabilities for every text.
    """
    method, name = configured_entry.spec.build_method(), configured_entry.configuration.name
    labelled_rows = [row for row in source_rows if row.label]
    target_rows = [Row(text, None, "") for text in texts if text]
    corpus = build_corpus(encode_rows([*labelled_rows, *target_rows]))
    label_index = corpus.label_index
    source = corpus.get_labelled_documents(label_index.get_row_indices(label_index.domains))
    target = corpus.get_documents_by_text_id(corpus.unlabelled[""])
    try:
        with open_fit_context(seed, configured_entry.backend) as context:
            model = fit_clone(method, source, target, context)
            probabilities = predict_probabilities(model, target, len(source.classes))
    except Exception as error:
        raise TrainingError(f"{name} failed: {format_exception(error)}") from None
    # Constant one-hot rows are valid: a method without probabilities may predict a single class.
    is_constant = not np.ptp(probabilities, axis=0).any()
    if is_constant and len(set(target.texts)) > 1 and probabilities.max() < 1:
        raise TrainingError(
            f"{name} returned the same probabilities for all {len(target)} target texts. The "
            "source is too small, or shares no frequent word with the target."
        )
    if isinstance(model, SelectedMethod):
        logger.warning(f"Chose {get_chosen_name(model)}.")
        model = model.fitted_method
    return FinalFit(model, source, target, probabilities)
