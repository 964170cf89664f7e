"""Cloze fine-tuning: the MLM head predicts a label word at the mask position of a template."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from cdsc_bench import Backend, Context, InputError, LabelledDocuments, Method, ModelState, hookimpl
from cdsc_bench.numerics import Array
from cdsc_bench_plugins.components.baseline import source_only_baseline
from cdsc_bench_plugins.components.templates import validate_template
from cdsc_bench_plugins.methods.ranges import Fraction, FractionBelowOne, PositiveInt
from cdsc_bench_plugins.methods.transformer import Transformer

if TYPE_CHECKING:
    from cdsc_bench_plugins.neural.transformer.classifier import EncoderClassifier
    from cdsc_bench_plugins.neural.transformer.encoder import Encoder

DEFAULT_VERBALIZER = {"negative": "terrible", "positive": "great"}


@source_only_baseline
@dataclass
class Prompt(Transformer):
    """Fine-tune a masked language model to predict a label word in a cloze template."""

    name = "prompt"
    entry_title = "{model} prompt"
    citation = "after Schick and Schütze 2021"
    word_head = True

    model: str = "FacebookAI/roberta-large"
    steps: PositiveInt = 100
    batch_size: PositiveInt = 16
    frozen: FractionBelowOne = 0.5
    tail: Fraction = 0.5
    template: str = "It was {mask}. {text}"
    """Cloze template, which contains {mask} and {text} once each."""
    words: str | None = None
    """Verbalizer: a label word per class in alphabetical order, such as bad/good. The default is
    the class name, or terrible and great for negative and positive."""
    unsure: Fraction = 1.0
    """Quantile of the linear probe's confidence on the source. Only texts below it go through the
    fine-tuned layers. 1 disables the probe."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_template(self.template, "mask", "text")
        if self.unsure < 1 and not self.frozen:
            raise InputError(
                f"`unsure={self.unsure}` needs frozen layers for the linear probe, but `frozen=0`. "
                "Set `frozen` above 0, or omit `unsure`."
            )

    @classmethod
    def format_entry_title(cls, parameters: Mapping[str, Any]) -> str:
        if parameters["unsure"] == 1:
            return cls.entry_title
        return f"{cls.entry_title} {'cascade' if parameters['unsure'] else 'probe'}"

    def network(self, encoder: Encoder, classes: tuple[str, ...]) -> EncoderClassifier:
        from cdsc_bench_plugins.neural.transformer.cloze import ClozeClassifier

        if self.words:
            verbalizer = self.words.split("/")
        else:
            verbalizer = [DEFAULT_VERBALIZER.get(name, name) for name in classes]
        if len(verbalizer) != len(classes):
            raise InputError(
                f"`words={self.words}` must have a word for each of {', '.join(classes)}, "
                "separated by /."
            )
        return ClozeClassifier(encoder, self.template, verbalizer)

    def fine_tune(self, source: LabelledDocuments, context: Context, **options: Any) -> None:
        """Fine-tune as `Transformer` does, and then fit the linear probe if `unsure` is below 1."""
        from cdsc_bench_plugins.neural.transformer.cascade import Cascade
        from cdsc_bench_plugins.neural.transformer.cloze import ClozeClassifier

        self._cascade = None
        super().fine_tune(source, context, **options)
        if self.unsure < 1 and self.classifier.get_frozen_parameters():
            assert isinstance(self.classifier, ClozeClassifier)
            self._cascade = Cascade.fit(
                self.classifier, source, options.get("weights"), self.unsure
            )

    def _predict_texts(self, texts: list[str]) -> Array:
        if self._cascade:
            return self._cascade.predict_proba(texts, self.classifier)
        return super()._predict_texts(texts)

    def save_state(self) -> ModelState:
        state = super().save_state()
        if not self._cascade:
            return state
        probe = self._cascade.probe
        return replace(
            state,
            arrays={**state.arrays, "probe.weights": probe.weights, "probe.bias": probe.bias},
            values={**state.values, "threshold": self._cascade.threshold},
        )

    def load_state(self, state: ModelState, backend: Backend) -> None:
        from cdsc_bench_plugins.neural.transformer.cascade import Cascade
        from cdsc_bench_plugins.neural.transformer.cloze import ClozeClassifier
        from cdsc_bench_plugins.neural.transformer.linear_probe import LinearProbe

        super().load_state(state, backend)
        self._cascade = None
        if "threshold" in state.values:
            assert isinstance(self.classifier, ClozeClassifier)
            probe = LinearProbe(state.arrays["probe.weights"], state.arrays["probe.bias"])
            self._cascade = Cascade(self.classifier, probe, state.values["threshold"])


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(Prompt)
