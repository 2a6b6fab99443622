"""Read the arguments of a tool call that is written as XML. Values stay text until the tool's schema converts them."""

import re
from typing import Any

MAX_ELEMENT_DEPTH = 8
ARGUMENT_START_PATTERN = re.compile(
    r"""<[^<>\s/]{0,16}(?:param|parameter|argument)(?:=|\ name=|\ key=)["']?(?P<attribute>[\w-]++)[^<>]{0,64}>
      | <arg_key[^<>]{0,16}>(?P<key>[^<]{1,64})</arg_key[^<>]{0,16}>\s*+<arg_value[^<>]{0,16}>
      | <(?P<tag>\w{1,64})>""",
    re.VERBOSE,
)
ARGUMENT_END_PATTERN = re.compile(r"</[^<>]{0,16}(?:param|argument|arg_value)[^<>]{0,16}>|(?=</[^<>]{1,40}>\Z)")
ELEMENT_PATTERN = re.compile(r"\s*+<(\w{1,64})>(.*?)</\1>\s*+", re.DOTALL)


def parse_xml_arguments(source: str) -> dict[str, Any] | None:
    """Return the arguments in `source`, the rest of a call after its name, or None if the call is cut off."""
    arguments: dict[str, Any] = {}
    offset = 0
    while start := ARGUMENT_START_PATTERN.search(source, offset):
        end_pattern = re.compile(f"</{start['tag']}>") if start["tag"] else ARGUMENT_END_PATTERN
        end = end_pattern.search(source, start.end())
        if not end:
            return None
        text = source[start.end() : end.start()]
        name = start["attribute"] or start["key"] or start["tag"]
        arguments[name] = _parse_elements(text) if start["tag"] else _trim_value(text)
        offset = end.end()
    return arguments if "</" in source[offset:] else None


def _parse_elements(text: str, depth: int = 0) -> Any:
    """Return the list of `<item>` elements or the object that `text` consists of, or else `text`."""
    elements = []
    offset = 0
    while depth < MAX_ELEMENT_DEPTH and (match := ELEMENT_PATTERN.match(text, offset)):
        elements.append((match[1], _parse_elements(match[2], depth + 1)))
        offset = match.end()
    if not elements or offset < len(text):
        return _trim_value(text)
    return [value for _, value in elements] if all(name == "item" for name, _ in elements) else dict(elements)


def _trim_value(text: str) -> str:
    """Remove the layout around a value. One of several lines keeps its indentation."""
    value = text.strip("\n") if "\n" in text.strip() else text.strip()
    return value.removeprefix("<![CDATA[").removesuffix("]]>") if value.startswith("<![CDATA[") else value
