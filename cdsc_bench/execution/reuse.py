"""Decide whether a stored entry is what a new run would compute."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from msgspec.structs import asdict, replace

from cdsc_bench.contracts.method import Method
from cdsc_bench.data.protocol import Protocol
from cdsc_bench.errors import InputError
from cdsc_bench.execution.job_inputs import compute_code_digest
from cdsc_bench.identity.code_digest import CodeDigest
from cdsc_bench.identity.libraries import find_version_conflict
from cdsc_bench.registry.discovery import Registry
from cdsc_bench.results.entry import Configuration, Entry
from cdsc_bench.results.migrations import migrate_code_digest

CHANGE_DESCRIPTIONS = {
    "code": "its code or a global that it uses changed",
    "attributes": "an attribute of the instance changed",
    "pretrained": "the pretrained model's revision changed",
}


def resolve_entry(
    expected: Entry,
    method_class: type[Method],
    code: CodeDigest,
    versions: Mapping[str, str],
    stored_entries: Sequence[Entry],
    force: bool,
) -> tuple[Entry, str]:
    """Choose the entry that a run extends.

    Args:
        expected: The entry that is requested, with no fits.
        method_class: The class of its method.
        code: The digest of its code.
        versions: The library versions that its jobs will use.
        stored_entries: The workspace's entries of the same name, the latest first.
        force: Whether to reuse nothing.

    Returns:
        The latest reusable entry or else a new one, and the reason for its missing jobs.
    """
    candidates = [entry for entry in stored_entries if entry.protocol == expected.protocol]
    changes = [find_change(entry, expected, method_class, code, versions) for entry in candidates]
    if not force and None in changes:
        return candidates[changes.index(None)], "no stored result"
    used_ids = {entry.id for entry in candidates}
    variants = (_replace_variant(expected, variant) for variant in count())
    new_entry = next(entry for entry in variants if entry.id not in used_ids)
    if force:
        return new_entry, "forced"
    return new_entry, next(
        filter(None, changes), _describe_absence(expected.protocol, stored_entries)
    )


def find_change(
    entry: Entry,
    expected: Entry,
    method_class: type[Method],
    code: CodeDigest,
    versions: Mapping[str, str],
) -> str | None:
    """Describe why the stored `entry` may predict differently from a new run of `expected`."""
    return (
        _find_configuration_change(entry.configuration, expected.configuration)
        or find_input_change(entry, code, versions)
        or _find_legacy_change(entry.configuration, method_class)
    )


def find_input_change(entry: Entry, code: CodeDigest, versions: Mapping[str, str]) -> str | None:
    """Describe a library or an input file that differs from what the entry's fits recorded."""
    for fit in entry.fits:
        if conflict := find_version_conflict(fit.versions, versions):
            return conflict
    for file in entry.get_input_files():
        if file.has_changed(code.directory):
            return f"{file.relative_path or file.path} changed"
    return None


@dataclass
class StalenessChecker:
    """Compares stored entries with the code that is installed now."""

    registry: Registry
    _digests: dict[tuple[str, str], CodeDigest | None] = field(default_factory=dict)
    _library_versions: dict[tuple[str, str], dict[str, str]] = field(default_factory=dict)

    def is_stale(self, entry: Entry, *, is_local: bool) -> bool | None:
        """Return whether the installed code may predict differently, or `None` if it is absent.

        Args:
            entry: A stored entry.
            is_local: Whether it ran here, so that this machine's libraries and files apply to it.
        """
        if entry.configuration.external:
            return False
        component_names = entry.configuration.method, entry.configuration.backend
        code = self._get_current_code(*component_names)
        if code is None:
            return None
        if migrate_code_digest(entry.configuration.code) != code.digest:
            return True
        if not is_local:
            return False
        # Reading package metadata is slow, so it is deferred until a local entry needs it.
        if component_names not in self._library_versions:
            self._library_versions[component_names] = code.get_library_versions()
        method_class = self.registry.methods[entry.configuration.method]
        return bool(
            find_input_change(entry, code, self._library_versions[component_names])
            or _find_legacy_change(entry.configuration, method_class)
        )

    def _get_current_code(self, method: str, backend: str) -> CodeDigest | None:
        cache_key = method, backend
        if cache_key not in self._digests:
            try:
                method_class = self.registry.methods[method]
                backend_class = self.registry.backends[backend]
                self._digests[cache_key] = compute_code_digest(method_class, backend_class)
            except InputError:
                self._digests[cache_key] = None
        return self._digests[cache_key]


def _find_configuration_change(configuration: Configuration, expected: Configuration) -> str | None:
    stored_configuration = replace(
        configuration,
        code=migrate_code_digest(configuration.code),
        baseline_code=expected.baseline_code,
        variant=expected.variant,
    )
    for name, value in asdict(expected).items():
        if getattr(stored_configuration, name) != value:
            description = f"{name} changed from {getattr(stored_configuration, name)} to {value}"
            return CHANGE_DESCRIPTIONS.get(name, description)
    return None


def _find_legacy_change(configuration: Configuration, method_class: type[Method]) -> str | None:
    """Describe a change that a migrated digest hides, since it affects only some models."""
    pretrained = configuration.pretrained
    is_legacy = migrate_code_digest(configuration.code) != configuration.code
    if is_legacy and pretrained and not method_class.accepts_legacy_entry(pretrained):
        return f"its code for the model {pretrained.model} changed"
    return None


def _replace_variant(entry: Entry, variant: int) -> Entry:
    return replace(entry, configuration=replace(entry.configuration, variant=variant))


def _describe_absence(protocol: Protocol, stored_entries: Sequence[Entry]) -> str:
    if any(replace(entry.protocol, digest=protocol.digest) == protocol for entry in stored_entries):
        return "the data changed"
    return "no stored result"
