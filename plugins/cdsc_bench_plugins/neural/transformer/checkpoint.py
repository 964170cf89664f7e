"""Periodic training checkpoints, from which an interrupted fit resumes."""

from __future__ import annotations

import hashlib
import time
import zipfile
from pathlib import Path

import torch

from cdsc_bench import Context, replacing
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
from cdsc_bench_plugins.neural.transformer.fingerprint import compute_fingerprint

SAVE_INTERVAL_SECONDS = 150


def get_checkpoint_path(context: Context, prefix: str, *key: object) -> Path | None:
    """Return a path in the job's checkpoint directory, or `None` if there is no such directory.

    Args:
        context: The context of the fit.
        prefix: The start of the file name.
        *key: Values whose `repr` determines the rest of the file name.
    """
    if context.checkpoints is None:
        return None
    digest = hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    return context.checkpoints / f"{prefix}-{digest}"


class Checkpoint:
    """The checkpoint file of a training stage.

    It is keyed by `stage_index`, the seed, the initial parameters and the `repr` of `inputs`.
    """

    def __init__(
        self,
        context: Context,
        stage_index: int,
        classifier: EncoderClassifier,
        optimizer: torch.optim.Optimizer,
        inputs: object,
    ) -> None:
        fingerprint = compute_fingerprint(classifier.state_dict().values())
        self._path = get_checkpoint_path(
            context, f"training-{stage_index}", context.seed, fingerprint, inputs
        )
        self._context = context
        self._classifier = classifier
        self._optimizer = optimizer
        self._last_save_time = time.monotonic()

    def is_due(self, is_final: bool) -> bool:
        """Return whether to save now.

        Args:
            is_final: Whether the stage is complete. A slow stage is then saved early, so that an
                interruption during prediction does not repeat it.
        """
        if self._path is None:
            return False
        elapsed_seconds = time.monotonic() - self._last_save_time
        if is_final:
            return self._path.exists() or elapsed_seconds > SAVE_INTERVAL_SECONDS / 5
        return elapsed_seconds > SAVE_INTERVAL_SECONDS

    def save(self, completed_steps: int, is_final: bool) -> None:
        """Write the log, the optimizer state and the classifier state without the frozen layers.

        Args:
            completed_steps: The number of completed steps in this stage.
            is_final: Whether the stage is complete, in which case the optimizer state is omitted.
        """
        assert self._path
        frozen_parameters = set(self._classifier.get_frozen_parameters())
        model_state = self._classifier.state_dict()
        for name, parameter in self._classifier.named_parameters(remove_duplicate=False):
            if parameter in frozen_parameters:
                model_state.pop(name, None)
        optimizer_state = None if is_final else self._optimizer.state_dict()
        with replacing(self._path) as stream:
            torch.save(
                [completed_steps, self._context.records, model_state, optimizer_state], stream
            )
        self._last_save_time = time.monotonic()

    def restore(self) -> int:
        """Load the checkpoint, and return its step count: 0 if it is missing or corrupt."""
        if not (self._path and _is_intact_archive(self._path)):
            return 0
        content = torch.load(self._path, "cpu", weights_only=True)
        completed_steps, records, model_state, optimizer_state = content
        self._classifier.load_state_dict(self._classifier.state_dict() | model_state)
        if optimizer_state:
            self._optimizer.load_state_dict(optimizer_state)
        self._context.records[:] = records
        return int(completed_steps)


def _is_intact_archive(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except (FileNotFoundError, zipfile.BadZipFile):
        return False
