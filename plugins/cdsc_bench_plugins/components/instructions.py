"""The instruction that asks a language model for a text's class."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cdsc_bench import InputError

DEFAULT_QUESTION = "Which class does the text above belong to?"


@dataclass(frozen=True)
class Instruction:
    """A question about a text, whose valid answers are the class names."""

    question: str
    classes: tuple[str, ...]
    descriptions: tuple[str | None, ...]
    """The description of each class, if it has one."""

    @classmethod
    def from_parameters(
        cls, question: str, classes: Sequence[str], descriptions: Mapping[str, str] | None
    ) -> Instruction:
        """Match descriptions to the classes of a task.

        Args:
            question: The question to ask about each text.
            classes: The class names.
            descriptions: Descriptions by class name. If all of `classes` have one, it may have
                other keys too, since a task can lack a class of its dataset.

        Raises:
            InputError: `descriptions` omits a class and has an unknown key.
        """
        descriptions = descriptions or {}
        unknown_names = sorted(set(descriptions) - set(classes))
        if unknown_names and not set(classes) <= set(descriptions):
            raise InputError(
                f"`descriptions` has the key {unknown_names[0]!r}, but the classes are "
                f"{', '.join(classes)}."
            )
        return cls(question, tuple(classes), tuple(map(descriptions.get, classes)))

    def format_prompt(self, text: str) -> str:
        """Return the prompt for `text`. The question comes last, which helps small models."""
        lines = ["Text:", text, "", self.question]
        for name, description in zip(self.classes, self.descriptions, strict=True):
            lines.append(f"- {name}: {description}" if description else f"- {name}")
        return "\n".join([*lines, "Answer with the name of one class only."])
