"""The base class of the methods that start from a pretrained model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from cdsc_bench import InputError, Method, Pretrained
from cdsc_bench_plugins.neural import model_revision


@dataclass
class PretrainedMethod(Method):
    """A method whose identity includes the revision of a pretrained model."""

    libraries: ClassVar[tuple[str, ...]] = ("sklearn", "tokenizers", "torch", "transformers")

    model: str = ""
    """Model name on the Hugging Face hub, or a local model directory."""
    revision: str | None = None
    """Branch, tag or commit of the hub model. The entry records the commit."""

    def __post_init__(self) -> None:
        if not self.model:
            raise InputError(f"`model` is required: {self.name}:model=NAME_OR_DIRECTORY")
        self._resolved_pretrained: Pretrained | None = None

    def pretrained(self) -> Pretrained:
        """Return the model and its revision, which is resolved on the first call.

        Every job therefore loads the commit that the driver resolved, even if the branch moves.
        """
        if self._resolved_pretrained is None:
            self._resolved_pretrained = self.resolve_pretrained()
        return self._resolved_pretrained

    def resolve_pretrained(self) -> Pretrained:
        """Return `model` with the commit or content digest that `revision` now refers to."""
        return model_revision.resolve_revision(self.model, self.revision)

    def export_pretrained(self) -> dict[str, Any]:
        """Return the values by which a saved model refers to the pretrained model."""
        path = Path(self.model).expanduser()
        model = str(path.absolute()) if path.exists() else self.model
        return {"model": model, "revision": self.pretrained().revision}

    def restore_pretrained(self, values: Mapping[str, Any]) -> Pretrained:
        """Pin the method to the pretrained model of a saved model, and return that.

        Args:
            values: They include the result of `export_pretrained`.

        Raises:
            InputError: The pretrained model is unavailable, or its files have changed.
        """
        self.model, self.revision = values["model"], values["revision"]
        self._resolved_pretrained = pretrained = self.resolve_pretrained()
        if pretrained.revision != self.revision:
            raise InputError(
                f"The encoder {self.model} has the revision {pretrained.revision}, but the saved "
                f"model was trained on {self.revision}. Restore its files, or train again."
            )
        return pretrained
