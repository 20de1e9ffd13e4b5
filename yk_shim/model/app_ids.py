"""Application ids for pods that state none. They equal YuniKorn's wherever its id is valid and distinct."""

import hashlib

_LABEL_LIMIT = 63
_SHARED_PREFIX, _SHARED_SUFFIX = "yunikorn-", "-autogen"
_UNIQUE_MARKER = "-uniqueautogen"


def generate_app_id(namespace: str, *, unique: bool = False, uid: str = "") -> str:
    """A valid label value. A pod has no UID at admission, so a unique id gets a marker in its place."""
    if unique:
        return f"{namespace[:26]}-{uid}" if uid else namespace[:26] + _UNIQUE_MARKER
    if _survives_the_cut(namespace):
        return (_SHARED_PREFIX + namespace + _SHARED_SUFFIX)[:_LABEL_LIMIT]
    # No namespace has a dot in its name, so this form cannot collide with the one above.
    return f"{_SHARED_PREFIX}{namespace[:43]}.{hashlib.sha256(namespace.encode()).hexdigest()[:10]}"


def effective_app_id(stated: str | None, namespace: str, uid: str, *, unique: bool) -> str:
    """The id that the scheduler uses for a stored pod."""
    if not stated:
        return generate_app_id(namespace, unique=unique, uid=uid)
    if stated.endswith(_UNIQUE_MARKER):
        return f"{stated.removesuffix(_UNIQUE_MARKER)}-{uid}"
    return stated


def _survives_the_cut(namespace: str) -> bool:
    """Whether the id, cut to a label's length, is a valid label that no other namespace gets."""
    room = _LABEL_LIMIT - len(_SHARED_PREFIX)
    if len(namespace) == room:
        return not namespace.endswith(tuple(_SHARED_SUFFIX[:end] for end in range(2, len(_SHARED_SUFFIX) + 1)))
    return len(namespace) < room - 1
