"""Write the generated pages of docs/reference: commands.md and python-api.md."""

import re
from collections.abc import Iterator
from pathlib import Path

import click
import griffe

from cdsc_bench.cli import main

REPOSITORY_ROOT = Path(__file__).parents[1]
REFERENCE_DIRECTORY = REPOSITORY_ROOT / "docs" / "reference"
DOCUMENTED_NAMES = {
    "cdsc_bench.numerics": ["Array", "Sparse", "Deferred"],
    "cdsc_bench_plugins.methods.pipeline": ["PipelineMethod"],
    "cdsc_bench_plugins.methods.weighting": ["InstanceWeighting"],
    "cdsc_bench_plugins.methods.transformer": ["EncoderMethod", "Transformer"],
    "cdsc_bench_plugins.methods.masked_lm": ["MaskedLM"],
    "cdsc_bench_plugins.methods.ranges": ["Positive", "ProperShare"],
    "cdsc_bench_plugins.neural.batches": ["Batch"],
    "cdsc_bench_plugins.neural.features": ["EncoderOutputs"],
    "cdsc_bench_plugins.neural.training": ["Schedule", "train"],
    "cdsc_bench_plugins.backends.torch_backend": ["TorchBackend"],
}
"""The public names outside the package `cdsc_bench` itself, by module."""
MAX_SIGNATURE_LENGTH = 100


def render_help(command: click.Command, name: str, parent: click.Context | None) -> Iterator[str]:
    """Yield a section for `command`, and one for each of its subcommands."""
    context = click.Context(command, parent, name, terminal_width=100, **command.context_settings)
    yield f"## {context.command_path}\n\n```text\n{context.get_help()}\n```"
    for child_name, subcommand in sorted(getattr(command, "commands", {}).items()):
        yield from render_help(subcommand, child_name, context)


def render_commands() -> str:
    heading = "# Commands\n\n`make docs` generates this page from `--help`."
    return "\n\n".join([heading, *render_help(main, "cdsc-bench", None)]) + "\n"


def format_signature(function: griffe.Function) -> str:
    """Return the signature of `function`, with one parameter per line if it is long."""
    parts: list[str] = []
    for parameter in function.parameters:
        if parameter.name in ("self", "cls"):
            continue
        is_keyword_only = parameter.kind is griffe.ParameterKind.keyword_only
        if is_keyword_only and not any(part.startswith("*") for part in parts):
            parts.append("*")
        prefix = {"variadic positional": "*", "variadic keyword": "**"}.get(parameter.kind, "")
        part = prefix + parameter.name
        if parameter.annotation:
            part += f": {parameter.annotation}"
        if parameter.default is not None and not prefix:
            part += f" = {parameter.default}"
        parts.append(part)
    name = function.parent.name if function.name == "__init__" else function.name
    returns = f" -> {function.returns}" if function.returns and name == function.name else ""
    signature = f"{name}({', '.join(parts)}){returns}"
    if len(signature) <= MAX_SIGNATURE_LENGTH:
        return signature
    return f"{name}(\n" + "".join(f"    {part},\n" for part in parts) + f"){returns}"


def join_lines(text: str) -> str:
    return " ".join(text.split())


def render_docstring(definition: griffe.Object) -> Iterator[str]:
    """Yield the paragraphs of a Google-style docstring, with its sections as lists."""
    if definition.docstring is None:
        return
    sections = definition.docstring.parse(
        "google", warnings=False, returns_multiple_items=False, returns_named_value=False
    )
    for section in sections:
        match section.kind.value:
            case "text":
                yield section.value
            case "admonition":
                yield f"**{section.title}:** {section.value.description}"
            case "examples":
                yield from (f"```text\n{example}\n```" for _, example in section.value)
            case "returns" | "yields" as kind:
                yield f"**{kind.capitalize()}:** {join_lines(section.value[0].description)}"
            case kind:
                yield f"**{kind.capitalize()}:**"
                yield "\n".join(
                    f"- `{getattr(item, 'name', item.annotation)}`: {join_lines(item.description)}"
                    for item in section.value
                )


def format_attribute(attribute: griffe.Attribute | griffe.TypeAlias) -> str:
    """Return the declaration of `attribute`, followed by its docstring."""
    declaration = attribute.name
    if attribute.is_attribute and attribute.annotation:
        declaration += f": {attribute.annotation}"
    if attribute.value is not None:
        declaration += f" = {attribute.value}"
    if attribute.docstring is None:
        return f"`{declaration}`"
    return f"`{declaration}`: {join_lines(attribute.docstring.value)}"


def collect_members(definition: griffe.Class) -> Iterator[griffe.Object]:
    """Yield the public members of a class, with those of bases that have no section."""
    documented_bases = {"Method", "Backend", "Documents"}.union(*DOCUMENTED_NAMES.values())
    members = dict(definition.members)
    for base in definition.mro():
        if base.name in documented_bases:
            break
        members |= {name: member for name, member in base.members.items() if name not in members}
    for name, member in members.items():
        is_constructor = name == "__init__" and member.lineno
        if member.is_alias or (name.startswith("_") and not is_constructor):
            continue
        if (
            member.is_function
            or member.docstring
            or "class-attribute" in member.labels
            or (member.is_attribute and member.annotation)
        ):
            yield member


def render_definition(definition: griffe.Object) -> Iterator[str]:
    """Yield the paragraphs that describe a function, a class or a module attribute."""
    if isinstance(definition, griffe.Function):
        yield f"```text\n{format_signature(definition)}\n```"
        yield from render_docstring(definition)
    elif isinstance(definition, griffe.Class):
        bases = ", ".join(map(str, definition.bases))
        yield f"```text\nclass {definition.name}({bases})\n```".replace("()", "")
        yield from render_docstring(definition)
        members = list(collect_members(definition))
        if attributes := [member for member in members if member.is_attribute]:
            yield "\n".join(f"- {format_attribute(attribute)}" for attribute in attributes)
        for member in members:
            if member.is_function:
                yield f"#### `{definition.name}.{member.name}`"
                yield from render_definition(member)
    else:
        yield format_attribute(definition)


def render_python_api() -> str:
    loader = griffe.GriffeLoader(
        search_paths=[REPOSITORY_ROOT, REPOSITORY_ROOT / "plugins"],
        extensions=griffe.load_extensions("unpack_typeddict"),
        allow_inspection=False,
    )
    loader.load("cdsc_bench")
    loader.load("cdsc_bench_plugins")
    stub = (REPOSITORY_ROOT / "cdsc_bench" / "__init__.pyi").read_text("utf-8")
    exported_names = sorted(re.findall(r" as (\w+)$", stub, re.MULTILINE), key=str.swapcase)
    paragraphs = ["# Python API", "`make docs` generates this page from the docstrings."]
    for module, names in ({"cdsc_bench": exported_names} | DOCUMENTED_NAMES).items():
        paragraphs.append(f"## `{module}`")
        for name in names:
            definition = loader.modules_collection[f"{module}.{name}"]
            paragraphs.append(f"### `{name}`")
            paragraphs += render_definition(
                definition.final_target if definition.is_alias else definition
            )
    return "\n\n".join(paragraphs) + "\n"


PAGE_RENDERERS = {"commands.md": render_commands, "python-api.md": render_python_api}

if __name__ == "__main__":
    for file_name, render_page in PAGE_RENDERERS.items():
        (REFERENCE_DIRECTORY / file_name).write_text(render_page(), "utf-8")
