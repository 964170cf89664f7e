"""A request for a leaderboard: where its entries are loaded from, and which rows it shows."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from cdsc_bench.analysis.labels import resolve_label
from cdsc_bench.analysis.leaderboard_row import LeaderboardRow
from cdsc_bench.analysis.titles import EntryTitles
from cdsc_bench.contracts.method import Method
from cdsc_bench.errors import InputError, make_unknown_name_error
from cdsc_bench.registry.discovery import ComponentRegistry


@dataclass(frozen=True, kw_only=True)
class LeaderboardQuery:
    """The normalized arguments of `cdsc_bench.leaderboard`, which documents them."""

    entry_sources: Sequence[str]
    workspace_root: Path
    experiment: str | None = None
    all_suites: bool = False
    entry_names: Sequence[str] = field(default_factory=list)
    uses_target: bool | None = None
    pretrained: str | None = None
    display_names: Mapping[str, str] = field(default_factory=dict)

    def without_selection(self) -> LeaderboardQuery:
        """Return the query of every row under its own title, from the same entry sources."""
        return dataclasses.replace(
            self, entry_names=[], uses_target=None, pretrained=None, display_names={}
        )

    def select_rows(
        self,
        rows: Sequence[LeaderboardRow],
        titles: EntryTitles,
        methods: ComponentRegistry[type[Method]],
    ) -> list[LeaderboardRow]:
        """Apply `display_names`, and filter by `entry_names`, `pretrained` and `uses_target`.

        Args:
            rows: The candidates. Of rows with equal labels, a name selects the first.
            titles: The titles of the measured rows.
            methods: The installed methods, with which `entry_names` are normalized.

        Returns:
            The matching rows.

        Raises:
            InputError: No row has one of `entry_names`, or the model `pretrained`, or a display
                name is blank or not unique.
        """
        indices = {row.title: index for index, row in enumerate(rows) if row.origin == "published"}
        indices |= {row.label: index for index, row in reversed(list(enumerate(rows)))}

        def find_index(name: str) -> int:
            return indices[resolve_label(name, titles, methods, indices)]

        rows = list(rows)
        for name, text in self.display_names.items():
            if not text.strip():
                raise InputError(f"The display name of {name!r} is blank.")
            index = find_index(name)
            rows[index] = replace(rows[index], title=text)
        if self.entry_names:
            selected_indices = dict.fromkeys(map(find_index, self.entry_names))
            rows = [rows[index] for index in selected_indices]
        if self.pretrained is not None:
            rows = _filter_by_model(rows, self.pretrained)
        rows = [row for row in rows if self.uses_target in (None, row.uses_target)]
        title_counts = Counter(row.title for row in rows if row.origin == "measured")
        if repeated_titles := [title for title, count in title_counts.items() if count > 1]:
            raise InputError(f"Several entries have the display name {repeated_titles[0]!r}.")
        return rows


def _filter_by_model(rows: Sequence[LeaderboardRow], model: str) -> list[LeaderboardRow]:
    if model == "none":
        return [row for row in rows if not row.pretrained]
    if model == "any":
        return [row for row in rows if row.pretrained]
    known_models = {row.pretrained for row in rows if row.pretrained}
    if model not in known_models:
        raise make_unknown_name_error("pretrained model", model, {*known_models, "none", "any"})
    return [row for row in rows if row.pretrained == model]
