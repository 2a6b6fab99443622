"""Compare a spec with its seal, or a seal with its amendment, field by field."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import unified_diff
from typing import Any, NamedTuple

from pydantic import BaseModel

from harness.ledger.function_source import compute_code_digest, convert_to_public_import
from harness.ledger.records import Seal
from harness.registration.model import Registration
from harness.spec import MAIN_STUDY, Tool

METHOD_FIELD = "method"  # set by the harness, never by the author
TOOLS_FIELD = "more_tools"
PINS_FIELD = "pins"
PATTERN_FIELD_SUFFIXES = (".patterns", ".unless", ".agrees", ".disagrees")
MAX_PATTERNS_LENGTH = 300  # the default patterns of a scorer have thousands of characters


class FieldChange(NamedTuple):
    path: str
    old_value: Any
    new_value: Any


def list_explicit_fields(registration: Registration) -> list[str]:
    """Return the sorted dotted paths of the fields that the author of `registration` set."""
    return sorted(path for path in _iterate_set_fields(registration) if path != METHOD_FIELD)


def apply_sealed_defaults(registration: Registration, seal: Seal) -> Registration:
    """Return `registration` with the values of `seal` in every field that the author set in neither.

    A changed default therefore does not affect a sealed study, but removing an explicit field is an edit.
    """
    sealed_fields = seal.registration.model_dump(mode="json")
    spec_fields = _replace_digests(registration.model_dump(mode="json"), map_equivalent_imports(seal))
    explicit_fields = {*list_explicit_fields(registration), *seal.metadata.explicit_fields}
    merged_fields = _merge_fields(spec_fields, sealed_fields, explicit_fields)
    if merged_fields["analysis"] != sealed_fields["analysis"] or merged_fields["rule"] != sealed_fields["rule"]:
        merged_fields["rule"] = spec_fields["rule"]  # a rule's limits depend on each other and on the instrument
    return seal.registration if merged_fields == sealed_fields else Registration(**merged_fields)


def is_method_upgrade(seal: Seal, amendment: Seal) -> bool:
    """Return whether `amendment` raises the method of `seal`, and changes no field that the author set."""
    if amendment.registration.method <= seal.registration.method:
        return False
    sealed_fields, amended_fields = (each.registration.model_dump(mode="json") for each in (seal, amendment))
    explicit_fields = {*seal.metadata.explicit_fields, *amendment.metadata.explicit_fields}
    amended_fields = _replace_digests(amended_fields, map_equivalent_imports(seal))
    return _merge_fields(amended_fields, sealed_fields, explicit_fields) == sealed_fields


def map_equivalent_imports(seal: Seal) -> dict[str, str]:
    """Map the digest of a public import to the digest of the equivalent submodule import in `seal`.

    A spec keeps the sealed form of such an import, because the digest is also part of its log names.
    """
    return {
        compute_code_digest(public_import): digest
        for digest, source in seal.metadata.code_by_digest.items()
        if (public_import := convert_to_public_import(source))
    }


def describe_changes(old: Registration, new: Registration, code_by_digest: Mapping[str, str]) -> list[str]:
    """Return a line for each changed field, or a diff for code. `code_by_digest` has the sources of both sides."""
    return _format_changes(_find_changes(old.model_dump(mode="json"), new.model_dump(mode="json")), code_by_digest)


def _iterate_set_fields(value: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(value, BaseModel):
        value = {name: getattr(value, name) for name in value.model_fields_set}
    elif isinstance(value, tuple) and all(isinstance(child, Tool) for child in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, child in value.items():
            yield f"{prefix}{name}"
            yield from _iterate_set_fields(child, f"{prefix}{name}.")


def _replace_digests(value: Any, replacements: Mapping[str, str]) -> Any:
    """Return the JSON data `value` with each string that is a key of `replacements` replaced."""
    if not replacements:
        return value
    if isinstance(value, dict):
        return {key: _replace_digests(child, replacements) for key, child in value.items()}
    if isinstance(value, list):
        return [_replace_digests(child, replacements) for child in value]
    return replacements.get(value, value)


def _is_same_kind(first: Any, second: Any) -> bool:
    """Return whether both values are JSON objects with the same `kind`, so that their fields correspond."""
    return isinstance(first, dict) and isinstance(second, dict) and first.get("kind") == second.get("kind")


def _merge_fields(
    spec_fields: dict[str, Any], sealed_fields: dict[str, Any], explicit_fields: Collection[str], prefix: str = ""
) -> dict[str, Any]:
    merged_fields = {}
    for name, value in spec_fields.items():
        path = prefix + name
        if name == PINS_FIELD and name not in sealed_fields and spec_fields.get("open") == sealed_fields.get("open"):
            continue  # the seal of this environment is from before pins existed
        if name in sealed_fields and path not in explicit_fields:
            merged_fields[name] = sealed_fields[name]
        elif _is_same_kind(value, sealed_fields.get(name)):
            merged_fields[name] = _merge_fields(value, sealed_fields[name], explicit_fields, f"{path}.")
        elif name == TOOLS_FIELD and len(value) == len(sealed_fields.get(name, ())):
            merged_fields[name] = [
                _merge_tool(tool, sealed_tool, f"{path}.{index}.result" in explicit_fields)
                for index, (tool, sealed_tool) in enumerate(zip(value, sealed_fields[name], strict=True))
            ]
        else:
            merged_fields[name] = value
    return merged_fields


def _merge_tool(tool: dict[str, Any], sealed_tool: dict[str, Any], is_result_explicit: bool) -> dict[str, Any]:
    """Keep the sealed default result. Format 1 does not list a tool's explicit fields, so all others are compared."""
    return tool if is_result_explicit else tool | {"result": sealed_tool["result"]}


def _find_changes(old_value: Any, new_value: Any, path: str = "") -> Iterator[FieldChange]:
    if _is_same_kind(old_value, new_value):
        for name in old_value | new_value:
            yield from _find_changes(old_value.get(name), new_value.get(name), f"{path}.{name}".lstrip("."))
    elif old_value != new_value:
        yield FieldChange(path, old_value, new_value)


def _format_changes(changes: Iterable[FieldChange], code_by_digest: Mapping[str, str]) -> list[str]:
    lines = []
    for path, old_value, new_value in changes:
        label = path.removeprefix(f"studies.{MAIN_STUDY}.")
        if ".parts." in path:
            diff_lines = _diff_sources(code_by_digest.get(old_value, ""), code_by_digest.get(new_value, ""))
            lines.append("\n    ".join([f"{label.replace('.parts.', ', code of ')}:", *diff_lines]))
        elif path.endswith(".more_tools") and len(old_value) == len(new_value):
            tool_changes = _find_changes(dict(enumerate(old_value)), dict(enumerate(new_value)), path)
            lines += _format_changes(tool_changes, code_by_digest)
        elif path.endswith((".ids", ".pairs")) and old_value and new_value:
            lines.append(f"{label.rpartition('.')[0]}: {_summarize_row_changes(old_value, new_value)}")
        elif path.endswith(".clusters"):
            lines.append(f"{label}: {len(set(old_value or ()))} clusters -> {len(set(new_value or ()))}, regrouped")
        elif path.endswith(PATTERN_FIELD_SUFFIXES):
            lines.append(f"{label}: {_describe_pattern_changes(old_value, new_value)}")
        else:
            lines.append(f"{label}: {_format_value(old_value)} -> {_format_value(new_value)}")
    return lines


def _diff_sources(old_source: str, new_source: str) -> list[str]:
    """Return the lines of a unified diff, without its two file header lines."""
    return list(unified_diff(old_source.splitlines(), new_source.splitlines(), lineterm=""))[2:]


def _summarize_row_changes(old_ids: list[str], new_ids: list[str]) -> str:
    removed_count = len(set(old_ids) - set(new_ids))
    added_count = len(set(new_ids) - set(old_ids))
    if not removed_count and not added_count:
        return "reordered"
    return f"{removed_count} of {len(old_ids)} rows edited or removed, {added_count} new"


def _describe_pattern_changes(old_patterns: list[str], new_patterns: list[str]) -> str:
    """List the removed and added patterns, or count them if the list would exceed `MAX_PATTERNS_LENGTH`."""
    removed = [pattern for pattern in old_patterns if pattern not in new_patterns]
    added = [pattern for pattern in new_patterns if pattern not in old_patterns]
    if not removed and not added:
        return "reordered"
    description = f"removed {_format_value(removed)}, added {_format_value(added)}"
    if len(description) <= MAX_PATTERNS_LENGTH:
        return description
    return f"{len(removed)} of {len(old_patterns)} patterns removed, {len(added)} added"


def _format_value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
