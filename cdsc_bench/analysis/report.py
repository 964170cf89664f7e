"""The behaviour that all reports share in an interactive session.

Formatting belongs to higher layers, so it is imported on use. This is the only exception to the
order of the layers.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


class Report:
    """A result that `render` accepts. A notebook displays it as tables."""

    __slots__ = ()

    def to_pandas(self) -> pd.DataFrame:
        """Return the rows and columns of `--format csv`, with scores as fractions."""
        return self._build_frame()

    def _build_frame(self, per: str = "entry", against: str | None = None) -> pd.DataFrame:
        from cdsc_bench.api.render import build_frame

        return build_frame(self, per, against)

    def _repr_html_(self) -> str:
        from cdsc_bench.api.render import render_for_notebook

        return render_for_notebook(self)
