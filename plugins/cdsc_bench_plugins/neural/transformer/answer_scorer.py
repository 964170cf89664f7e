"""The probability that a language model gives each of a fixed set of answers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from cdsc_bench import Backend, InputError, Pretrained
from cdsc_bench.numerics import Array, scipy
from cdsc_bench_plugins.backends.torch_backend import TorchBackend
from cdsc_bench_plugins.components.instructions import Instruction
from cdsc_bench_plugins.neural.batches import IDS_ROW, Batch, Batcher, truncate_sequence
from cdsc_bench_plugins.neural.features import TAIL_FRACTION
from cdsc_bench_plugins.neural.transformer.loading import load_language_model

type TokenIds = tuple[int, ...]

TEXT_PLACEHOLDER = "TEXTPLACEHOLDER"


class AnswerScorer:
    """Computes the distribution of decoding that is constrained to the class names.

    The answers' tokens form a prefix tree. At each node with several children, the next-token
    distribution is normalized over those children. That takes one forward pass per such node, and
    a single pass if all answers start with different tokens.

    Args:
        pretrained: A causal or a sequence-to-sequence language model.
        backend: The backend to compute on.
        instruction: The question and the classes.
        max_length: A longer text keeps this many tokens. The instruction is never truncated.

    Raises:
        InputError: The model can't be loaded, its context is too short, or its tokenizer does not
            distinguish the class names.
    """

    def __init__(
        self, pretrained: Pretrained, backend: Backend, instruction: Instruction, max_length: int
    ) -> None:
        backend = TorchBackend.from_backend(backend)
        self._model, self._tokenizer = load_language_model(pretrained)
        backend.move_to_device(self._model.eval())
        self._batcher = Batcher(backend, self._tokenizer.pad_token_id or 0, is_packed=False)
        self._max_length = max_length
        self._class_count = len(instruction.classes)
        self._is_seq2seq = bool(self._model.config.is_encoder_decoder)
        is_plain_causal = not (self._is_seq2seq or self._tokenizer.chat_template)
        prompt = instruction.format_prompt(TEXT_PLACEHOLDER)
        self._ids_before, self._ids_after = self._tokenize_prompt(
            f"{prompt}\nAnswer:" if is_plain_causal else prompt
        )
        self._class_by_answer = self._tokenize_answers(
            instruction.classes, prefix=" " if is_plain_causal else ""
        )
        self._validate_context_length()

    def predict_proba(self, texts: list[str]) -> Array:
        """Return a row of class probabilities for each of `texts`."""
        encoding = self._tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        text_ids = [self._truncate_text(ids) for ids in encoding["input_ids"]]
        edge_probabilities = {}
        for prefix, child_ids in _find_branches(list(self._class_by_answer)).items():
            logits = self._compute_logits(text_ids, prefix, child_ids)
            columns = scipy.special.softmax(logits.astype(float), axis=1).T
            for child_id, column in zip(child_ids, columns, strict=True):
                edge_probabilities[(*prefix, child_id)] = column
        probabilities = np.zeros((len(texts), self._class_count))
        for answer, class_index in self._class_by_answer.items():
            path = [
                column for edge, column in edge_probabilities.items() if _has_prefix(answer, edge)
            ]
            probabilities[:, class_index] += np.prod(path, axis=0)
        return probabilities

    def _tokenize_prompt(self, prompt: str) -> tuple[list[int], list[int]]:
        """Return the ids before and after the placeholder, in the model's chat format if any."""
        if is_chat := bool(self._tokenizer.chat_template):
            prompt = self._tokenizer.apply_chat_template(
                [{"role": "user", "content": prompt}],
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        encoding = self._tokenizer(prompt, add_special_tokens=not is_chat, verbose=False)
        offset = prompt.index(TEXT_PLACEHOLDER)
        start = encoding.char_to_token(offset)
        stop = encoding.char_to_token(offset + len(TEXT_PLACEHOLDER) - 1) + 1
        return encoding["input_ids"][:start], encoding["input_ids"][stop:]

    def _tokenize_answers(self, classes: Sequence[str], prefix: str) -> dict[TokenIds, int]:
        """Return the class index of each name, and of its capitalized form if that is distinct."""

        def tokenize(answer: str) -> TokenIds:
            ids = self._tokenizer(prefix + answer, add_special_tokens=False)["input_ids"]
            return (*ids, self._tokenizer.eos_token_id)

        class_by_answer: dict[TokenIds, int] = {}
        for index, name in enumerate(classes):
            if (other_index := class_by_answer.setdefault(tokenize(name), index)) != index:
                raise InputError(
                    f"The model's tokenizer does not distinguish the classes "
                    f"{classes[other_index]!r} and {name!r}. Use another `model`."
                )
        for index, name in enumerate(classes):
            answer = tokenize(name[:1].upper() + name[1:])
            if self._tokenizer.unk_token_id not in answer[:-1]:
                class_by_answer.setdefault(answer, index)
        return class_by_answer

    def _validate_context_length(self) -> None:
        limit = getattr(self._model.config, "max_position_embeddings", None)
        answer_length = max(map(len, self._class_by_answer))
        other_length = len(self._ids_before) + len(self._ids_after) + answer_length
        if limit and self._max_length + other_length > limit:
            raise InputError(
                f"`max_length={self._max_length}` and the instruction's {other_length} tokens "
                f"exceed the model's limit of {limit}. Lower `max_length`, or shorten "
                "`descriptions`."
            )

    def _truncate_text(self, ids: list[int]) -> list[int]:
        sequence, positions = np.array([ids], np.int32), np.arange(len(ids))
        return list(truncate_sequence(sequence, positions, self._max_length, TAIL_FRACTION)[0])

    def _compute_logits(
        self, text_ids: list[list[int]], prefix: TokenIds, child_ids: list[int]
    ) -> Array:
        """Return the logits of `child_ids` after each text's prompt and the answer's `prefix`."""
        if self._is_seq2seq:
            suffix, run_model = self._ids_after, partial(self._run_seq2seq, prefix=prefix)
        else:
            suffix, run_model = [*self._ids_after, *prefix], partial(self._run_causal)
        sequences = [_build_sequence([*self._ids_before, *ids, *suffix]) for ids in text_ids]
        return self._batcher.map_batches(
            self._model, sequences, lambda batch: run_model(batch)[:, -1, child_ids]
        )

    def _run_seq2seq(self, batch: Batch, prefix: TokenIds) -> Tensor:
        start_id = self._model.config.decoder_start_token_id
        decoder_ids = torch.tensor([start_id, *prefix], device=batch.ids.device)
        return self._run_model(batch, decoder_input_ids=decoder_ids.repeat(len(batch.ids), 1))

    def _run_causal(self, batch: Batch) -> Tensor:
        """Apply the LM head to each document's last token only."""

        def select_last_tokens(_module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
            return inputs[0].flatten(0, 1)[batch.boundaries[:, 1], None]

        with self._model.get_output_embeddings().register_forward_pre_hook(select_last_tokens):
            return self._run_model(batch)

    def _run_model(self, batch: Batch, **inputs: Tensor) -> Tensor:
        attention_mask = batch.attention_mask.long()
        logits: Tensor = self._model(
            input_ids=batch.ids, attention_mask=attention_mask, use_cache=False, **inputs
        ).logits
        return logits


def _find_branches(answers: Sequence[TokenIds]) -> dict[TokenIds, list[int]]:
    """Return the ids that can follow each prefix of `answers`, where there are several."""
    children: dict[TokenIds, set[int]] = defaultdict(set)
    for answer in answers:
        for position, token_id in enumerate(answer):
            children[answer[:position]].add(token_id)
    return {prefix: sorted(ids) for prefix, ids in children.items() if len(ids) > 1}


def _has_prefix(answer: TokenIds, prefix: TokenIds) -> bool:
    return answer[: len(prefix)] == prefix


def _build_sequence(ids: list[int]) -> Array:
    sequence = np.zeros((3, len(ids)), np.int32)
    sequence[IDS_ROW] = ids
    return sequence
