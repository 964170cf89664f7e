"""Calibrate a final fit, and write it as a saved model."""

from __future__ import annotations

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from cdsc_bench.execution.configured_entry import ConfiguredEntry
from cdsc_bench.models.calibration import Calibration, TargetCalibration
from cdsc_bench.models.manifest import MODEL_FORMAT, Manifest, write_manifest
from cdsc_bench.models.mlflow_flavor import write_mlflow_files
from cdsc_bench.models.payload_encoding import encode_payload
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.registry.method_spec import entry_name, get_parameters
from cdsc_bench.training.accuracy_estimate import AccuracyEstimate
from cdsc_bench.training.candidates import HeldOutFold
from cdsc_bench.training.final_fit import FinalFit
from cdsc_bench.training.training_data import TrainingData


def export_model(
    directory: Path,
    fit: FinalFit,
    estimate: AccuracyEstimate,
    calibration_folds: Sequence[HeldOutFold],
    data: TrainingData,
    configured_entry: ConfiguredEntry,
    registry: Registry,
) -> Manifest:
    """Save `fit` in `directory`, and return the manifest.

    Args:
        directory: The model's directory.
        fit: The method, fitted on all of `data`.
        estimate: Its accuracy on its target.
        calibration_folds: Its predictions of texts that it was neither trained on nor adapted to.
        data: The training data, for the names of its classes and its text column.
        configured_entry: The method's backend and code.
        registry: The registered methods.

    Raises:
        TrainingError: The method can't be saved.
    """
    payload, content = encode_payload(
        fit.method, configured_entry, registry, fit.target, fit.probabilities
    )
    calibration = Calibration.fit([(fold.probabilities, fold.labels) for fold in calibration_folds])
    target_calibration = None
    if fit.method.uses_target:
        texts = fit.target.texts
        target_calibration = TargetCalibration.fit(texts, fit.probabilities, estimate.accuracy)
    manifest = Manifest(
        model_format=MODEL_FORMAT,
        release=version("cdsc-bench"),
        name=entry_name(fit.method),
        method=fit.method.name,
        parameters=get_parameters(fit.method),
        classes=tuple(data.display_names[name] for name in fit.source.classes),
        text_column=data.text_column,
        calibration=calibration,
        estimated_accuracy=estimate.accuracy,
        estimated_accuracy_interval=estimate.interval,
        payload=payload,
        target_calibration=target_calibration,
    )
    write_manifest(directory, manifest, content)
    write_mlflow_files(directory, manifest)
    return manifest
