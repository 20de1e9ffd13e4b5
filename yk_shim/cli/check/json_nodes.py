"""JSON as the nodes that YAML gives. The YAML parser is ten times slower, and refuses some valid JSON."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from yk_shim.config.yaml_nodes import MAX_DEPTH, YamlError, scalar_tag

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|\r\n?|[\n\[\]{}]|[^\s\ufeff,:"\[\]{}]+')
_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_SURROGATE = re.compile("[\ud800-\udfff]")
_TOO_DEEP = f"the document is nested more than {MAX_DEPTH} levels deep; flatten it"


class Mark(NamedTuple):
    """A place in a text. `line` counts from 0."""

    index: int  # type: ignore[assignment]  # ruamel's name for it, which hides a method of tuple.
    line: int


def json_documents(text: str) -> list[Node]:
    """One value, or several in a row as jq writes them. Raises JSONDecodeError, or YamlError over a limit."""
    _validate(text)
    tokens = _tokens(text)
    return [_compose(token, mark, tokens, depth=1) for token, mark in tokens]


def _validate(text: str) -> None:
    decoder, position = json.JSONDecoder(parse_int=str), 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        try:
            position = decoder.raw_decode(text, space.end())[1]
        except RecursionError:
            raise YamlError(1, _TOO_DEEP) from None


def _tokens(text: str) -> Iterator[tuple[str, Mark]]:
    line = 0
    for match in _TOKEN.finditer(text):
        if match[0][0] in "\r\n":
            line += 1
        else:
            yield match[0], Mark(match.start(), line)


def _compose(token: str, start: Mark, tokens: Iterator[tuple[str, Mark]], depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise YamlError(start.line + 1, _TOO_DEEP)
    if token not in ("[", "{"):
        style = '"' if token[0] == '"' else None
        # Half a surrogate pair becomes U+FFFD, as in the API server.
        value = _SURROGATE.sub("\ufffd", json.loads(token)) if style else token
        return ScalarNode(scalar_tag(value, style), value, start, Mark(start.index + len(token), start.line), style)
    children = []
    while (child := next(tokens))[0] not in ("]", "}"):
        children.append(_compose(*child, tokens, depth + 1))
    if token == "[":
        return SequenceNode(scalar_tag(token, None), children, start, child[1], True)
    pairs = list(zip(children[::2], children[1::2], strict=True))
    return MappingNode(scalar_tag(token, None), pairs, start, child[1], True)
