"""Shell completion of registered component names."""

from collections.abc import Callable

import click
from click.shell_completion import CompletionItem

import cdsc_bench

Completer = Callable[[click.Context, click.Parameter, str], list[CompletionItem]]


def make_completer(component_type: str | None = None, *, allow_files: bool = False) -> Completer:
    """Return a `shell_complete` callback for the names of one registry.

    Args:
        component_type: A registry, such as `"methods"`. By default, the command's `kind` argument.
        allow_files: Whether to complete file paths when no name matches.
    """

    def complete_name(
        context: click.Context, _: click.Parameter, prefix: str
    ) -> list[CompletionItem]:
        try:
            catalogue = cdsc_bench.catalogue(plugins=context.params.get("plugins") or ())
        except cdsc_bench.InputError:
            return []
        summaries = catalogue.summaries.get(component_type or context.params.get("kind", ""), {})
        matches = [
            CompletionItem(name, help=summary)
            for name, summary in summaries.items()
            if name.startswith(prefix)
        ]
        if allow_files and not matches:
            return [CompletionItem(prefix, type="file")]
        return matches

    return complete_name
