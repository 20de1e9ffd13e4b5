import json

import pytest
from typer.testing import CliRunner

from yk_shim.cli.main import app


class Outcome:
    def __init__(self, result):
        self.code, self.out, self.err = result.exit_code, result.stdout, result.stderr
        self.out_bytes = result.stdout_bytes

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def verdicts(self):
        return [(entry["name"], entry["verdict"]) for entry in self.json]

    @property
    def findings(self):
        return [pair for entry in self.json for pair in zip(entry["messageLines"], entry["messages"], strict=True)]


@pytest.fixture
def check(tmp_path, monkeypatch):
    """`check("a.yaml", "--fix", files={"a.yaml": text})` runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def check(*arguments, files=None, stdin=None):
        for name, content in (files or {}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return Outcome(CliRunner().invoke(app, ["check", *map(str, arguments)], input=stdin, catch_exceptions=False))

    return check


@pytest.fixture
def judged(check):
    """The JSON report on one text."""
    return lambda text, *arguments: check("a.yaml", "-o", "json", *arguments, files={"a.yaml": text})
