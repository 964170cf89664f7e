"""Source-only fine-tuning of a pretrained transformer (Myagmar et al. 2019)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from cdsc_bench import (
    Backend,
    Context,
    Documents,
    InputError,
    LabelledDocuments,
    Memo,
    Method,
    ModelCard,
    ModelState,
    Pretrained,
    hookimpl,
)
from cdsc_bench.numerics import Array, np
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.methods.ranges import (
    Fraction,
    FractionBelowOne,
    Positive,
    PositiveInt,
    SequenceLength,
)
from cdsc_bench_plugins.neural.model_cards import MODEL_CARDS, describe_tuned_layers
from cdsc_bench_plugins.neural.model_revision import read_cached_config
from cdsc_bench_plugins.neural.pretrained_method import PretrainedMethod
from cdsc_bench_plugins.neural.transformer.model_types import is_decoder_only

if TYPE_CHECKING:
    from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
    from cdsc_bench_plugins.neural.transformer.encoder import Encoder
    from cdsc_bench_plugins.neural.transformer.training_step import BatchLoss, ExtraLoss


@dataclass
class EncoderMethod(PretrainedMethod):
    """A method that starts from a pretrained encoder."""

    cores = 8
    memory_gb = 8.0

    max_length: SequenceLength = 256
    """Longer texts are truncated to this many tokens."""

    def supports_backend(self, backend_class: type[Backend]) -> bool:
        return issubclass(backend_class, TorchBackend)

    @classmethod
    def accepts_legacy_entry(cls, pretrained: Pretrained) -> bool:
        """Reject decoder-only models, whose legacy entries pooled the first token."""
        return not is_decoder_only(read_cached_config(pretrained))


@source_only_baseline
@dataclass
class Transformer(EncoderMethod):
    """Fine-tune any encoder on the source: transformer:model=NAME_OR_DIRECTORY."""

    name: ClassVar[str] = "transformer"
    entry_title: ClassVar[str] = "{model}"
    citation: ClassVar[str] = "Myagmar et al. 2019"
    uses_target: ClassVar[bool] = False
    word_head: ClassVar[bool] = False
    """Whether to load the MLM head, which `encoder.word_logits` needs."""

    steps: PositiveInt = 3000
    """Number of optimizer steps."""
    epochs: Positive | None = None
    """Number of passes over the source, instead of `steps`."""
    batch_size: PositiveInt = 32
    """Source documents per step."""
    learning_rate: Positive = 2e-5
    """Peak learning rate of Adam."""
    frozen: FractionBelowOne = 0.0
    """Fraction of the layers, from the bottom, that is frozen. Their output is cached."""
    tail: Fraction = 0.0
    """Fraction of a truncated text's `max_length` tokens that is taken from its end."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs and self.steps != type(self).steps:
            raise InputError(
                f"Set steps or epochs, not both: steps={self.steps}, epochs={self.epochs}."
            )

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str | None:
        if not parameters["frozen"]:
            return None
        layers = describe_tuned_layers(parameters["model"], parameters["frozen"])
        return f"{cls.entry_title}, {layers}"

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.fine_tune(source, context)

    def fine_tune(
        self,
        source: LabelledDocuments,
        context: Context,
        *,
        weights: Array | None = None,
        target: Documents | None = None,
        extra_loss: ExtraLoss | None = None,
        batch_loss: BatchLoss | None = None,
    ) -> None:
        """Load the pretrained model as `self.classifier`, and train it.

        Args:
            source: The labelled training documents.
            context: The context of the fit.
            weights: A non-negative weight for each source document's cross-entropy.
            target: The unlabelled documents for `extra_loss` and `batch_loss`.
            extra_loss: Maps a source and a target micro-batch to a mean loss over their documents.
            batch_loss: Maps the features of a step's source and target documents to a loss.

        Raises:
            InputError: The model can't be loaded, or an argument is invalid.
            TrainingError: The loss is not finite, or a single document does not fit in memory.
        """
        import torch

        from cdsc_bench_plugins.neural.training import Schedule, train, validate_source
        from cdsc_bench_plugins.neural.transformer.time_estimate import warn_if_slow

        validate_source(source)
        steps_per_epoch = math.ceil(len(source) / self.batch_size)
        steps = math.ceil(self.epochs * steps_per_epoch) if self.epochs else self.steps
        schedule = Schedule(steps, self.batch_size, self.learning_rate)
        backend = context.backend
        warn_if_slow(self.pretrained(), backend, source, schedule, self.max_length, self.frozen)

        torch.manual_seed(context.seed)
        self.classifier = self.build_classifier(backend, source.classes)
        self._context: Context | None = context
        self._classes = source.classes
        train(
            self.classifier,
            source,
            schedule,
            context,
            weights=weights,
            target=target,
            extra_loss=extra_loss,
            batch_loss=batch_loss,
        )

    def _predict_texts(self, texts: list[str]) -> Array:
        return self.classifier.predict_proba(texts)

    def build_classifier(self, backend: Backend, classes: tuple[str, ...]) -> EncoderClassifier:
        """Load the encoder, add the head from `network`, and freeze the lower layers.

        Args:
            backend: The backend to compute on.
            classes: The class names.

        Raises:
            InputError: The model can't be loaded, or it does not support the parameters.
        """
        from cdsc_bench_plugins.neural.transformer.encoder import Encoder
        from cdsc_bench_plugins.neural.transformer.frozen_layers import FrozenLayers

        pretrained = self.pretrained()
        encoder = Encoder.from_pretrained(
            pretrained, backend, self.max_length, tail=self.tail, mlm_head=self.word_head
        )
        classifier = self.network(encoder, classes)
        encoder.backend.move_to_device(classifier)
        if self.frozen:
            classifier.frozen_layers = FrozenLayers(encoder, pretrained, self.frozen)
        return classifier

    def network(self, encoder: Encoder, classes: tuple[str, ...]) -> EncoderClassifier:
        """Return the module to train. Override this to attach the layers of an adaptation loss.

        Args:
            encoder: The pretrained encoder.
            classes: The class names.
        """
        from cdsc_bench_plugins.neural.transformer.classifier import MLPClassifier

        return MLPClassifier(encoder, len(classes))

    def predict_proba(self, documents: Documents) -> Array:
        """Return the class probabilities of `documents`, cached per text and classifier state."""
        from cdsc_bench_plugins.neural.transformer.checkpoint import get_checkpoint_path
        from cdsc_bench_plugins.neural.transformer.fingerprint import compute_fingerprint

        if not documents:
            return np.empty((0, len(self._classes)))
        if self._context is None:  # A loaded model caches nothing.
            return self._predict_texts(documents.texts)
        fingerprint = compute_fingerprint(self.classifier.state_dict().values())
        directory = get_checkpoint_path(self._context, "scores", self, fingerprint)
        return Memo("Scoring texts", self._predict_texts, directory)(documents.texts)

    def save_state(self) -> ModelState:
        """Export the weights. Frozen ones and the tokenizer stay in the pretrained model."""
        from cdsc_bench_plugins.neural.saved_weights import export_weights

        arrays = export_weights(self.classifier, self.classifier.get_frozen_parameters())
        return ModelState(arrays, {**self.export_pretrained(), "classes": self._classes})

    def load_state(self, state: ModelState, backend: Backend) -> None:
        from cdsc_bench_plugins.neural.saved_weights import restore_weights

        self.restore_pretrained(state.values)
        self._context, self._classes = None, tuple(state.values["classes"])
        self.classifier = self.build_classifier(backend, self._classes)
        restore_weights(self.classifier, state.arrays, self.classifier.get_frozen_parameters())
        if self.classifier.frozen_layers:
            self.classifier.frozen_layers.use_cache = False


@dataclass
class BERT(Transformer):
    """Fine-tune BERT-large on the source, with the paper's settings."""

    name = "bert"
    entry_title = "{model}"

    model: str = "google-bert/bert-large-cased-whole-word-masking"


@dataclass
class XLNet(Transformer):
    """Fine-tune XLNet-large on the source, with the paper's settings."""

    name = "xlnet"
    entry_title = "{model}"

    model: str = "xlnet/xlnet-large-cased"


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    for method_class in (Transformer, BERT, XLNet):
        register(method_class)


@hookimpl
def register_model_cards(register: Callable[[ModelCard], None]) -> None:
    for card in MODEL_CARDS:
        register(card)
