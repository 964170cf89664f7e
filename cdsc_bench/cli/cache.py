"""`cdsc-bench cache`."""

import click

import cdsc_bench


@click.group(invoke_without_command=True)
@click.pass_context
def cache(context: click.Context) -> None:
    """Show the size of cached corpora, features and checkpoints."""
    if context.invoked_subcommand is None:
        sizes = cdsc_bench.cache_contents()
        for directory, byte_count in sizes.items():
            click.echo(f"{byte_count / 1e6:9,.1f} MB  {directory}")
        click.echo(f"{sum(sizes.values()) / 1e6:9,.1f} MB  total")


@cache.command()
def clear() -> None:
    """Delete the cache. Results and downloaded corpora are not deleted."""
    click.echo(f"Freed {cdsc_bench.clear_cache() / 1e6:,.1f} MB.")
