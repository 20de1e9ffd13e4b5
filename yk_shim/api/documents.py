"""Showing and judging queue documents. That can take seconds, so it is done off the loop, one at a time."""

import io
from collections.abc import Mapping

import msgspec
from ruamel.yaml import YAML

from yk_shim.api.reader import Places
from yk_shim.api.replies.scheduler import Verdict
from yk_shim.config.errors import ConfigError
from yk_shim.config.queues.document import QueueDocument
from yk_shim.config.queues.loader import load_queues
from yk_shim.config.queues.shown import config_as_json, config_as_yaml

# What a ConfigMap can hold.
MAX_DOCUMENT_BYTES = 2**20


class Documents:
    def __init__(self, patience: float) -> None:
        self._showing = Places(1, "requests for the configuration", patience)
        self._judging = Places(1, "validations", patience)
        self._shown: dict[bool, tuple[tuple[str, Mapping[str, str]], bytes]] = {}

    def show(self, document: QueueDocument, entries: Mapping[str, str], *, as_json: bool) -> bytes:
        extra = {key: value for key, value in sorted(entries.items()) if not key.endswith(".yaml")}
        version = document.checksum, extra
        with self._showing.taken():
            if as_json not in self._shown or self._shown[as_json][0] != version:
                text = msgspec.json.encode(config_as_json(document, extra)) if as_json else _yaml(document, extra)
                self._shown[as_json] = version, text
            return self._shown[as_json][1]

    def judge(self, body: bytes) -> Verdict:
        try:
            text = body.decode("utf-16" if body[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
            with self._judging.taken():
                load_queues(text)
        except UnicodeDecodeError as error:
            return Verdict(False, f"the body is not text (at byte {error.start}); save the file as UTF-8")
        except ConfigError as error:
            return Verdict(False, "\n".join(error.problems))
        return Verdict(True)


def _yaml(document: QueueDocument, extra: Mapping[str, str]) -> bytes:
    yaml, text = YAML(), io.BytesIO()
    yaml.dump(config_as_yaml(document, extra), text)
    return text.getvalue()
