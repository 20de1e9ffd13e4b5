"""A file's text as documents whose nodes know their place in the file. A broken one does not hide the next."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from ruamel.yaml.nodes import Node

from yk_shim.cli.check.json_nodes import Mark, json_documents
from yk_shim.cli.check.nodes import walk
from yk_shim.config import yaml_nodes
from yk_shim.config.yaml_nodes import YamlError

# Three dashes at the start of a line end a document whatever is open, so cutting there needs no parser.
_SEPARATOR = re.compile(r"(?<![^\r\n])\ufeff?---(?:[ \t]*(?:#[^\r\n]*)?(?:\r\n|\r|\n|\Z)|[ \t]+)")
_DIRECTIVE = re.compile(r"[\ufeff]?%(YAML|TAG) ")
_JSON_START = re.compile(r'\ufeff?\s*(?://[^\r\n]*+\s*+)*+(\[\s*)?\{\s*"')


@dataclass(frozen=True, eq=False)
class Document:
    """`content` is the top node, or what is wrong. `text` begins after `lines_above` lines of the file."""

    content: Node | YamlError
    text: str
    lines_above: int


def read_documents(text: str) -> Iterator[Document]:
    """Leaves out the empty ones."""
    start = lines_above = 0
    for separator in [*_SEPARATOR.finditer(text), None]:
        end, next_start = separator.span() if separator else (len(text), len(text))
        piece = text[start:end]
        if not _is_preamble(piece):
            yield from _read_piece(piece, start, lines_above)
        lines_above += len(yaml_nodes.split_lines(text[start:next_start])) - 1
        start = next_start


def _is_preamble(piece: str) -> bool:
    lines = (line.lstrip("\ufeff \t") for line in yaml_nodes.split_lines(piece))
    return all(not line or line.startswith("#") or _DIRECTIVE.match(line) for line in lines)


def _read_piece(piece: str, start: int, lines_above: int) -> Iterator[Document]:
    try:
        for top in _parse(piece):
            if not yaml_nodes.is_null(top):
                _move(top, start, lines_above)
                yield Document(top, piece, lines_above)
    except YamlError as error:
        message = re.sub(r"(?<=\bline )\d+", lambda line: str(int(line[0]) + lines_above), error.message)
        yield Document(YamlError(error.line + lines_above, message), piece, lines_above)


def _parse(piece: str) -> list[Node]:
    if not _JSON_START.match(piece):
        return list(yaml_nodes.documents(piece))
    try:
        return json_documents(piece)
    except json.JSONDecodeError as not_json:
        try:
            return list(yaml_nodes.documents(piece))  # As kubectl does: YAML's flow style begins the same way.
        except YamlError as error:
            line = len(yaml_nodes.split_lines(piece[: not_json.pos]))
            found = piece[not_json.pos : not_json.pos + 2]
            advice = "remove the comment" if found in ("//", "/*") else yaml_nodes.stray_character_advice(found)
            advice = advice or "check the commas, quotes and brackets"
            raise YamlError(line, f"not valid JSON: {not_json.msg.removesuffix(' at').lower()}; {advice}") from error


def _move(top: Node, start: int, lines_above: int) -> None:
    for node in {id(node): node for node in walk(top)}.values():
        node.start_mark = Mark(node.start_mark.index + start, node.start_mark.line + lines_above)
        node.end_mark = Mark(node.end_mark.index + start, node.end_mark.line + lines_above)
