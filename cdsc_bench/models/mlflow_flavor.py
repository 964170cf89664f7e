"""The files that make a saved model an MLflow model. Writing them does not import MLflow."""

from __future__ import annotations

import json
import platform
from pathlib import Path

import yaml

from cdsc_bench.models.manifest import MANIFEST_NAME, Manifest
from cdsc_bench.models.saved_model import get_output_columns
from cdsc_bench.system.file_io import write_atomic

LOADER_MODULE = "cdsc_bench.pyfunc"
"""Saved models name this module, so it must never move."""


def write_mlflow_files(directory: Path, manifest: Manifest) -> None:
    """Write `MLmodel`, with the model's signature, and the environment files that it names."""
    python_version = platform.python_version()
    requirements = [f"cdsc-bench=={manifest.release}"]
    documents = {
        "MLmodel": {
            "flavors": {
                "cdsc_bench": {"manifest": MANIFEST_NAME},
                "python_function": {
                    "loader_module": LOADER_MODULE,
                    "python_version": python_version,
                    "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
                },
            },
            "signature": _build_signature(manifest),
            "metadata": {
                "method": manifest.name,
                "estimated_accuracy": manifest.estimated_accuracy,
                "estimated_accuracy_interval": list(manifest.estimated_accuracy_interval),
            },
        },
        "python_env.yaml": {
            "python": python_version,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "cdsc-bench-model",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python_version}", "pip", {"pip": requirements}],
        },
    }
    for name, document in documents.items():
        write_atomic(directory / name, yaml.safe_dump(document, encoding="ascii"))
    write_atomic(directory / "requirements.txt", "\n".join([*requirements, ""]).encode())


def _build_signature(manifest: Manifest) -> dict[str, str]:
    label_column, *probability_columns = get_output_columns(manifest.classes)
    inputs = [{"name": manifest.text_column, "type": "string", "required": True}]
    outputs = [
        {"name": label_column, "type": "string", "required": True},
        *({"name": name, "type": "double", "required": True} for name in probability_columns),
    ]
    return {"inputs": json.dumps(inputs), "outputs": json.dumps(outputs)}
