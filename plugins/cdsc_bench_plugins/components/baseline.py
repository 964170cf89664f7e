"""Pair each adaptation method with the source-only method that it extends."""

from dataclasses import fields

from cdsc_bench import Method, entry_name


def source_only_baseline[M: Method](baseline_class: type[M]) -> type[M]:
    """Class decorator: make a source-only method the `baseline` of its adapting subclasses.

    A subclass can still override `baseline`.

    Args:
        baseline_class: A method that does not use the target.

    Returns:
        `baseline_class`, with a `baseline` property.
    """
    baseline = property(lambda method: get_baseline_name(method, baseline_class))
    setattr(baseline_class, "baseline", baseline)  # noqa: B010 - mypy forbids the assignment.
    return baseline_class


def get_baseline_name(method: Method, baseline_class: type[Method]) -> str | None:
    """Return the entry name of a method's source-only baseline.

    Args:
        method: An instance of `baseline_class` or of a subclass.
        baseline_class: The source-only method.

    Returns:
        The name of `baseline_class` with the parameter values that `method` inherits from it, or
        `None` if `method` does not use the target.
    """
    if not method.uses_target:
        return None
    return format_baseline_name(method, baseline_class)


def format_baseline_name(method: Method, baseline_class: type[Method]) -> str:
    """Return the entry name of `baseline_class` with the parameter values of `method`."""
    parameters = {field.name: getattr(method, field.name) for field in fields(baseline_class)}
    return entry_name(baseline_class(**parameters))
