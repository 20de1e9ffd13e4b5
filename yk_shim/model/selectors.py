"""Kubernetes' selector operators. A malformed requirement matches nothing."""

import re
from collections.abc import Mapping

from yk_shim.model.objects import LabelSelector, Requirement

_INTEGER = re.compile(r"[+-]?0*[0-9]{1,19}")


def satisfies(requirement: Requirement, value: str | None) -> bool:
    """Whether a label's value, None for a missing label, meets the requirement."""
    operator, values = requirement.operator, requirement.values
    if operator in ("In", "NotIn"):
        return bool(values) and (value in values) == (operator == "In")
    if operator in ("Exists", "DoesNotExist"):
        return not values and (value is not None) == (operator == "Exists")
    if operator in ("Gt", "Lt") and len(values) == 1:
        actual, bound = _int64(value), _int64(values[0])
        return actual is not None and bound is not None and (actual > bound if operator == "Gt" else actual < bound)
    return False


def selects(selector: LabelSelector | None, labels: Mapping[str, str]) -> bool:
    """No selector selects nothing, and an empty one everything."""
    return (
        selector is not None
        and selector.match_labels.items() <= labels.items()
        and all(satisfies(each, labels.get(each.key)) for each in selector.match_expressions)
    )


def _int64(text: str | None) -> int | None:
    if text is None or len(text) > 63 or not _INTEGER.fullmatch(text):
        return None
    return int(text) if -(2**63) <= int(text) < 2**63 else None
