"""The `schedulingPolicyParameters` annotation: a gang's style and timeout."""

import re
from dataclasses import dataclass

from yk_shim.model.text import did_you_mean, quoted

DEFAULT_TIMEOUT = 900
STYLE, TIMEOUT = "gangSchedulingStyle", "placeholderTimeoutInSeconds"

_KEYS = {key.lower(): key for key in (STYLE, TIMEOUT)}
_SECONDS = re.compile(r"\+?0*[1-9][0-9]{0,17}")
_MOST_WARNINGS = 5


@dataclass(frozen=True, slots=True)
class GangParameters:
    hard: bool
    timeout: int


def read_parameters(text: str, warnings: list[str]) -> GangParameters:
    """Never fails: what cannot be read is warned of, and has its default."""
    stated: dict[str, str] = {}
    faults: list[str] = []
    joined = "=".join(part.strip() for part in text.removeprefix("\ufeff").split("="))
    for item in re.findall(r"[^\s,;]+", joined):
        key, equals, value = item.partition("=")
        if equals and key.lower() in _KEYS:
            stated[_KEYS[key.lower()]] = value
        elif len(faults) < _MOST_WARNINGS:
            hint = did_you_mean(key, _KEYS.values(), cutoff=0.5) if equals else ""
            faults.append(f"{quoted(item)} is ignored{hint or f'; write {STYLE}=Hard or {TIMEOUT}=60'}")

    style, timeout = stated.get(STYLE, "Soft"), stated.get(TIMEOUT, str(DEFAULT_TIMEOUT))
    if style.lower() not in ("hard", "soft"):
        faults.append(f"{STYLE} is {quoted(style)}, so the gang is Soft; write Hard or Soft")
    if _seconds(timeout) is None:
        faults.append(f"{TIMEOUT} is {quoted(timeout)}, so {DEFAULT_TIMEOUT} is used; write a whole number above 0")
    meant = GangParameters(style.lower() == "hard", _seconds(timeout) or DEFAULT_TIMEOUT)
    if meant != _as_yunikorn_reads(text):
        spelt = [f"{STYLE}=Hard"] * meant.hard + [f"{TIMEOUT}={meant.timeout}"] * (TIMEOUT in stated)
        faults.append(f"{quoted(text)} is read as meant, but YuniKorn would not do so; write {quoted(' '.join(spelt))}")
    warnings += faults
    return meant


def _as_yunikorn_reads(text: str) -> GangParameters:
    stated = dict(item.split("=") for item in text.split(" ") if item.count("=") == 1)
    return GangParameters(stated.get(STYLE) == "Hard", _seconds(stated.get(TIMEOUT, "")) or DEFAULT_TIMEOUT)


def _seconds(text: str) -> int | None:
    return int(text) if len(text) < 100 and _SECONDS.fullmatch(text) else None
