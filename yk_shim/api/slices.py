"""Building and encoding a reply a little at a time, so that the event loop can schedule in between.

A view that must scan much is a generator, `Work`. A long list in a reply is made with `later`, and each item is
built only when the encoder reaches it. The state may change at every pause.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, TypeVar, cast

import msgspec

T = TypeVar("T")
R = TypeVar("R")
Work = Generator[None, None, T]

SLICE_SECONDS = 0.002
# JSON never holds a bare NUL, so one can mark where a list is still to come.
_GAP = b"\0"


class _Later:
    __slots__ = ("items",)

    def __init__(self, items: Iterator[object]) -> None:
        self.items = items


def later(subjects: Iterable[T], view: Callable[[T], R | None]) -> Sequence[R]:
    """Good only for `encode`. The view gives None for a subject that does not belong, or no longer does."""
    fixed = list(subjects)
    return cast(Sequence[R], _Later(map(view, fixed))) if fixed else ()


def encode(reply: object) -> Iterator[bytes]:
    """JSON in small pieces, some of them empty. `reply` may be Work that returns the reply."""
    if isinstance(reply, Generator):
        try:
            while True:
                next(reply)
                yield b""
        except StopIteration as done:
            reply = done.value
    yield from _pieces(reply)


def take_slice(pieces: Iterator[bytes]) -> tuple[bytes, bool]:
    """The pieces that one slice of time yields, and whether they were the last."""
    taken, end = [], time.perf_counter() + SLICE_SECONDS
    for piece in pieces:
        taken.append(piece)
        if time.perf_counter() >= end:
            return b"".join(taken), False
    return b"".join(taken), True


def _pieces(value: object) -> Iterator[bytes]:
    gaps: list[_Later] = []

    def leave_gap(pending: Any) -> msgspec.Raw:
        gaps.append(pending)
        return msgspec.Raw(_GAP)

    text = msgspec.json.encode(value, enc_hook=leave_gap)
    if not gaps:
        yield text
        return
    first, *rest = text.split(_GAP)
    yield first
    for gap, after in zip(gaps, rest, strict=True):
        yield b"["
        separator = b""
        for item in gap.items:
            if item is None:
                yield b""
            else:
                yield separator
                yield from _pieces(item)
                separator = b","
        yield b"]" + after
