"""Finding, decoding and replacing the user's files."""

import codecs
import contextlib
import os
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from yk_shim.cli.check.report import Remark
from yk_shim.config.yaml_nodes import split_lines

STDIN = "-"
MAX_BYTES = 32 * 2**20
_SUFFIXES = (".yaml", ".yml", ".json")
# UTF-32's mark begins with UTF-16's.
_MARKS = [("\ufeff".encode(name), name) for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")]


@dataclass(frozen=True, eq=False)
class File:
    """`text` keeps its byte order mark and its line ends, so that encoding it gives the file's bytes."""

    name: str
    path: Path | None
    text: str
    encoding: str
    in_folder: bool


class Decoder(Protocol):
    def __call__(self, name: str, path: Path | None, content: bytes, *, in_folder: bool) -> File | Remark: ...


def read_files(
    arguments: Sequence[str], limit: int = MAX_BYTES, decoder: Decoder | None = None
) -> Iterator[File | Remark]:
    """Each file once, however many names lead to it, or why it cannot be read.

    `decoder` gets up to one byte more than `limit`, and is to refuse that much.
    """
    decoder = decoder or _decode
    seen: set[str] = set()
    for argument in dict.fromkeys(arguments):
        if argument == STDIN:
            yield decoder("<stdin>", None, sys.stdin.buffer.read(limit + 1) if sys.stdin else b"", in_folder=False)
        else:
            yield from _read(Path(argument), seen, limit, decoder, in_folder=False)


def _read(path: Path, seen: set[str], limit: int, decoder: Decoder, *, in_folder: bool) -> Iterator[File | Remark]:
    try:
        is_folder = path.is_dir()
        if in_folder and not is_folder and path.suffix.lower() not in _SUFFIXES:
            return
        if (real := os.path.realpath(path)) in seen:
            return
        seen.add(real)
        if is_folder:
            for child in sorted(path.iterdir()):
                if not child.name.startswith("."):
                    yield from _read(child, seen, limit, decoder, in_folder=True)
        elif not in_folder or stat.S_ISREG(path.stat().st_mode):  # A stray pipe would never end.
            with path.open("rb") as stream:
                yield decoder(str(path), path, stream.read(limit + 1), in_folder=in_folder)
    except OSError as error:
        yield Remark(str(path), None, f"cannot be read: {error.strerror}")


def _decode(name: str, path: Path | None, content: bytes, *, in_folder: bool) -> File | Remark:
    if len(content) > MAX_BYTES:
        return Remark(name, None, f"larger than {MAX_BYTES // 2**20} MiB; split it, or audit a cluster with --live")
    return decode(name, path, content, in_folder=in_folder)


def decode(name: str, path: Path | None, content: bytes, *, in_folder: bool) -> File | Remark:
    if content.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        return Remark(name, None, "this is an archive; unpack it, or render a packed chart with helm template")
    encoding = _encoding(content)
    try:
        return File(name, path, content.decode(encoding), encoding, in_folder)
    except UnicodeDecodeError as error:
        line = len(split_lines(codecs.decode(content[: error.start], encoding, "replace")))
        return Remark(
            name, line, f"byte 0x{content[error.start]:02X} is not {encoding.upper()}; save the file as UTF-8"
        )


def _encoding(content: bytes) -> str:
    for mark, name in _MARKS:
        if content.startswith(mark):
            return name
    # With no mark, YAML tells UTF-16 by the zero byte in its first character.
    if content[1:2] == b"\0":
        return "utf-16-le"
    return "utf-16-be" if content[:1] == b"\0" else "utf-8"


def replace_text(file: File, text: str) -> None:
    """All or nothing, through symbolic links, keeping mode and owner. Raises OSError."""
    assert file.path is not None
    target = file.path.resolve()
    status = file.path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError("it is not a regular file")
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise OSError("it is read-only")
    descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=".yk-shim-")
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(text.encode(file.encoding))
            stream.flush()
            with contextlib.suppress(PermissionError):  # Only root can give a file to someone else.
                os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            os.fsync(descriptor)
        if target.read_bytes() != file.text.encode(file.encoding):
            raise OSError("it changed while it was checked")
        Path(draft).replace(target)
    finally:
        Path(draft).unlink(missing_ok=True)
