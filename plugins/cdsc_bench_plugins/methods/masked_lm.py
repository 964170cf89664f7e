"""Fine-tuning with an auxiliary masked-language-modelling (MLM) loss on the target."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cdsc_bench import Context, Documents, LabelledDocuments, Method, hookimpl
from cdsc_bench_plugins.methods.ranges import Positive, ProperShare
from cdsc_bench_plugins.methods.transformer import Transformer

if TYPE_CHECKING:
    from torch import Tensor

    from cdsc_bench_plugins.neural.batches import Batch


@dataclass
class MaskedLM(Transformer):
    """Fine-tune on the source with an auxiliary MLM loss on the target."""

    name = "masked-lm"
    entry_title = "{model} + MLM"
    citation = "after Karouzos et al. 2021 (UDALM)"
    uses_target = word_head = True

    model: str = "google-bert/bert-base-uncased"
    masked: ProperShare = 0.15
    """Probability of masking a target token."""
    weight: Positive = 1.0
    """Weight of the MLM loss, relative to the source cross-entropy."""

    def fit(self, source: LabelledDocuments, target: Documents, context: Context) -> None:
        self.fine_tune(source, context, target=target, extra_loss=self.masked_word_loss)

    def masked_word_loss(self, source: Batch, target: Batch) -> Tensor:
        """Return the weighted mean cross-entropy at randomly masked tokens of `target`."""
        import torch

        encoder = self.classifier.encoder
        mask = target.words & (torch.rand_like(target.ids, dtype=torch.float) < self.masked)
        masked_batch = replace(
            target, ids=target.ids.masked_fill(mask, encoder.tokenizer.mask_token_id)
        )
        token_indices = mask.flatten().nonzero()[:, 0]
        loss_sum = torch.nn.functional.cross_entropy(
            encoder.word_logits(masked_batch, token_indices),
            target.ids.flatten()[token_indices],
            reduction="sum",
        )
        return self.weight * loss_sum / max(len(token_indices), 1)


@hookimpl
def register_methods(register: Callable[[type[Method]], None]) -> None:
    register(MaskedLM)
