"""The training loop of the transformer methods."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from numbers import Integral

import numpy as np
import torch
from torch import Tensor

from cdsc_bench import Context, Documents, InputError, LabelledDocuments, Pace, TrainingError
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.components.sample_weights import validate_weights
from cdsc_bench_plugins.neural.transformer import compiled_layers
from cdsc_bench_plugins.neural.transformer.checkpoint import Checkpoint
from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
from cdsc_bench_plugins.neural.transformer.training_step import BatchLoss, ExtraLoss, TrainingStep

WARMUP_FRACTION = 0.1
MAX_GRADIENT_NORM = 1.0
LOG_INTERVAL_STEPS = 10


@dataclass(frozen=True)
class Schedule:
    """The length of a training stage, with linear warmup over 10% of it and then linear decay.

    Raises:
        InputError: `steps` or `batch_size` is not a positive integer.
    """

    steps: int
    batch_size: int
    learning_rate: float
    """Adam's peak learning rate."""

    def __post_init__(self) -> None:
        for name, value in ("steps", self.steps), ("batch_size", self.batch_size):
            if not (isinstance(value, Integral) and value > 0):
                raise InputError(f"`{name}` must be a positive integer, but is {value!r}.")

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate at the zero-based index `step`."""
        warmup_steps = math.ceil(WARMUP_FRACTION * self.steps)
        warmup_factor = (step + 1) / warmup_steps
        decay_factor = (self.steps - step) / (self.steps - warmup_steps + 1)
        return self.learning_rate * min(warmup_factor, decay_factor)


def validate_source(source: LabelledDocuments) -> None:
    """Raise `InputError` unless `source` has at least one text, and a label for each."""
    if not source:
        raise InputError(
            "`source` has no documents to train on. If they are taken from the target, set "
            "`uses_target = True`: the target is empty otherwise."
        )
    if len(source.labels) != len(source):
        raise InputError(f"`source` has {len(source)} texts, but {len(source.labels)} labels.")


def train(
    classifier: EncoderClassifier,
    source: LabelledDocuments,
    schedule: Schedule,
    context: Context,
    *,
    weights: Array | None = None,
    target: Documents | None = None,
    extra_loss: ExtraLoss | None = None,
    batch_loss: BatchLoss | None = None,
) -> None:
    """Run a training stage: minimize the weighted source cross-entropy plus any adaptation loss.

    A step's documents and dropout masks depend only on the seed and the classifier's step count.
    A resumed stage therefore equals an uninterrupted stage, and a later stage is reshuffled.

    Args:
        classifier: Trained in place, and left in evaluation mode.
        source: The labelled training documents.
        schedule: The step count, batch size and learning rate.
        context: The seed, the loss log and the checkpoint directory.
        weights: A non-negative weight for each source document. The default is 1.
        target: Unlabelled documents. Each step samples as many as it has source documents.
        extra_loss: Maps a source and a target micro-batch to a mean loss over their documents.
        batch_loss: Maps the features of all source and all target documents of a step to a loss.

    Raises:
        InputError: `source`, `weights`, `target` or the result of a loss function is invalid.
        TrainingError: The loss is not finite, or a single document does not fit in memory.
    """
    validate_source(source)
    weights = np.ones(len(source)) if weights is None else validate_weights(weights, source)
    target_texts = _require_target_texts(target) if extra_loss or batch_loss else []
    compile_layers = schedule.steps >= compiled_layers.MIN_TRAINING_STEPS
    training_step = TrainingStep(classifier, extra_loss, batch_loss, compile_layers)
    _Stage(training_step, source, weights, target_texts, schedule, context).run()


class _Stage:
    """The state of a call to `train`."""

    def __init__(
        self,
        training_step: TrainingStep,
        source: LabelledDocuments,
        weights: Array,
        target_texts: list[str],
        schedule: Schedule,
        context: Context,
    ) -> None:
        self.training_step = training_step
        self.source = source
        self.weights = weights
        self.target_texts = target_texts
        self.schedule = schedule
        self.context = context
        self.classifier = training_step.classifier
        self.backend = self.classifier.encoder.backend
        self.step_offset = self.classifier.completed_steps
        self.optimizer = self.backend.create_optimizer(
            training_step.parameters, schedule.learning_rate
        )
        self.unlogged_losses: list[list[Tensor]] = []

    def run(self) -> None:
        """Run the steps that the stage's checkpoint does not cover."""
        checkpoint = self._open_checkpoint()
        start_step, step_count = checkpoint.restore(), self.schedule.steps
        progress = Pace("Training steps", step_count, start_step)
        self.classifier.train()
        for step, rows in islice(enumerate(self._shuffle_batches()), start_step, step_count):
            self._compute_gradients(step, rows, progress)
            self._update_parameters(step)
            self._log_and_save(step + 1, checkpoint)
        self._finalize_classifier()

    def _open_checkpoint(self) -> Checkpoint:
        data = self.source.texts, self.source.labels.tolist(), self.weights.tolist()
        inputs = self.step_offset, self.schedule, data, self.target_texts
        stage_index = self.context.begin_stage("training")
        return Checkpoint(self.context, stage_index, self.classifier, self.optimizer, inputs)

    def _shuffle_batches(self) -> Iterator[Array]:
        """Yield batches of source row indices without end. An epoch's last batch may be short."""
        rng = np.random.default_rng([self.context.seed, self.step_offset])
        row_count, batch_size = len(self.source), self.schedule.batch_size
        split_points = range(batch_size, row_count, batch_size)
        while True:
            yield from np.split(rng.permutation(row_count), split_points)

    def _compute_gradients(self, step: int, rows: Array, progress: Pace) -> None:
        self.classifier.progress = step / self.schedule.steps
        rng = np.random.default_rng([self.context.seed, self.step_offset + step])
        target_sequences = self._sample_target(len(rows), rng)
        source_sequences = self.classifier.tokenize([self.source.texts[row] for row in rows])
        with _seed_global_rngs(self.backend, int(rng.integers(2**31))):
            loss_terms = self.training_step.compute_gradients(
                source_sequences,
                self.source.labels[rows],
                self.weights[rows],
                target_sequences,
                on_progress=lambda fraction: progress.update(step + fraction),
            )
        self.unlogged_losses.append(loss_terms)

    def _sample_target(self, count: int, rng: np.random.Generator) -> list[Array]:
        texts = self.target_texts
        if not texts:
            return []
        rows = rng.choice(len(texts), count, replace=len(texts) < count)
        return self.classifier.tokenize([texts[row] for row in rows])

    def _update_parameters(self, step: int) -> None:
        torch.nn.utils.clip_grad_norm_(self.training_step.parameters, MAX_GRADIENT_NORM)
        self.optimizer.param_groups[0]["lr"] = self.schedule.get_learning_rate(step)
        self.backend.step_optimizer(self.optimizer)

    def _log_and_save(self, completed_steps: int, checkpoint: Checkpoint) -> None:
        is_final = completed_steps == self.schedule.steps
        should_save = checkpoint.is_due(is_final)
        # Reading a loss blocks until the device has computed it, so most steps don't.
        if should_save or is_final or completed_steps % LOG_INTERVAL_STEPS == 0:
            self._log_mean_loss(completed_steps)
        if should_save:
            checkpoint.save(completed_steps, is_final)

    def _log_mean_loss(self, completed_steps: int) -> None:
        step_losses = [sum(term.item() for term in terms) for terms in self.unlogged_losses]
        loss = float(np.mean(step_losses))
        if not math.isfinite(loss):
            message = (
                f"The loss is {loss} by step {completed_steps}. "
                f"Lower `learning_rate={self.schedule.learning_rate}`."
            )
            if self.target_texts:
                message += " Also check that the adaptation loss is finite for a single document."
            raise TrainingError(message)
        self.context.log("loss", loss, self.step_offset + completed_steps)
        self.unlogged_losses.clear()

    def _finalize_classifier(self) -> None:
        self.classifier.eval().zero_grad()
        self.classifier.completed_steps = self.step_offset + self.schedule.steps
        self.classifier.progress = 1
        # Later random draws must not depend on whether the steps were run or restored.
        self.backend.set_seed(self.context.seed + self.classifier.completed_steps)


def _require_target_texts(target: Documents | None) -> list[str]:
    if not target:
        raise InputError(
            "`extra_loss` and `batch_loss` need a non-empty `target`. "
            "Set `uses_target = True`, and pass `target=target`."
        )
    return target.texts


@contextmanager
def _seed_global_rngs(backend: TorchBackend, seed: int) -> Iterator[None]:
    """Seed the generators that a loss may use, and restore those of Python and NumPy on exit."""
    python_state = random.getstate()
    numpy_state = np.random.get_state()  # noqa: NPY002
    backend.set_seed(seed)
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)  # noqa: NPY002
