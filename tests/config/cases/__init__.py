"""Sample queue documents, and builders whose lines a test can count."""

import textwrap
from pathlib import Path

import pytest

from yk_shim.config.queues.findings import QueueConfigError
from yk_shim.config.queues.loader import load_queues

FOLDER = Path(__file__).parent
EVERY_KEY = (FOLDER / "every-key.yaml").read_text(encoding="utf-8")


def with_queues(children, root="", partition=""):
    """`partition` is a key on line 2 and `root` one on line 5; the children of root start on line 7."""
    head = f'partitions:\n- {partition}\n  queues:\n  - submitacl: "*"\n    {root}\n    queues:\n'
    return head + textwrap.indent(textwrap.dedent(children).strip("\n"), "    ") + "\n    name: root\n"


def with_queue(fields):
    """The queue root.a, on line 7."""
    return with_queues(f"- {{name: a, {fields}}}")


def queue_a(fields):
    return load_queues(with_queue(fields)).root.children[0]


def problems(text):
    with pytest.raises(QueueConfigError) as caught:
        load_queues(text)
    return list(caught.value.problems)


def warnings(text):
    return [str(warning) for warning in load_queues(text).warnings]
