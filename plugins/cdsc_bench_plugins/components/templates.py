"""Validate the format strings that a method inserts texts into."""

import re

from cdsc_bench import InputError


def validate_template(template: str, *field_names: str) -> None:
    """Check that a `template` parameter has exactly the given fields.

    Args:
        template: A format string, such as `It was {mask}. {text}`.
        *field_names: The fields that it must contain once each.

    Raises:
        InputError: A field is missing or repeated, or there are other braces.
    """
    expected_fields = [f"{{{name}}}" for name in field_names]
    if sorted(re.findall(r"\{[^{}]*\}|[{}]", template)) != sorted(expected_fields):
        requirements = "".join(f"{field} once, " for field in expected_fields)
        raise InputError(f"`template={template!r}` must contain {requirements}and no other braces.")
