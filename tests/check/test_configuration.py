"""Our ConfigMaps and queues.yaml, with the lines of the user's file."""

import base64
import gzip
import json
import textwrap

import pytest

from tests.check.manifests import conflicting, stream

BAD_QUEUES = """\
partitions:
  - name: default
    queues:
      - name: root
        queues:
          - name: a
            resources: {max: {memory: 1.5Gi}}
          - name: b c
        submitacl: "*"
"""


def config_map(*entries, name="yunikorn-configs", section="data"):
    """The first entry is on line 5."""
    head = f"apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}, namespace: yunikorn}}\n{section}:\n"
    return head + textwrap.indent("\n".join(entries), "  ") + "\n"


def block(text):
    return "queues.yaml: |\n" + textwrap.indent(text, "  ")


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        pytest.param(BAD_QUEUES, [7, 8], id="bare"),
        pytest.param("# ours\n---\n" + BAD_QUEUES, [9, 10], id="bare-below-a-marker"),
        pytest.param(config_map(block(BAD_QUEUES)), [12, 13], id="config-map"),
        pytest.param(config_map(block(BAD_QUEUES)).replace("\n", "\r\n"), [12, 13], id="crlf"),
        pytest.param(config_map(f"queues.yaml: {json.dumps(BAD_QUEUES)}"), [5, 5], id="quoted"),
        pytest.param("yunikornDefaults:\n" + textwrap.indent(block(BAD_QUEUES), "  "), [9, 10], id="chart-values"),
        pytest.param(
            config_map(
                f"queues.yaml.gz: {base64.b64encode(gzip.compress(BAD_QUEUES.encode())).decode()}", section="binaryData"
            ),
            [5, 5],
            id="gzip",
        ),
    ],
)
def test_every_error_in_the_queues_has_its_line(judged, text, lines):
    outcome = judged(text)
    assert (outcome.code, [line for line, _ in outcome.findings]) == (1, lines)
    assert "1536Mi" in outcome.findings[0][1]


def test_warnings_about_the_queues_come_with_their_errors(judged):
    outcome = judged(BAD_QUEUES.replace("memory: 1.5Gi", "cpu: 4"))
    assert [(line, "vcore" in message) for line, message in outcome.findings] == [(7, True), (8, False)]


def test_settings_errors_and_warnings_have_their_lines(judged):
    entries = ["metadataPolicy.mode: maybe", "metadataPolicy.verison: x", "kubernetes.qps: 100"]
    outcome = judged(config_map(*entries))
    assert outcome.code == 1
    causes = ["use warn or reject", 'did you mean "metadataPolicy.version"', 'write "100"']
    for (line, message), expected, cause in zip(outcome.findings, (5, 6, 7), causes, strict=True):
        assert (line, cause in message) == (expected, True)


def test_a_bad_gzip_entry_is_refused(judged):
    outcome = judged(config_map("queues.yaml.gz: aGVsbG8=", section="binaryData"))
    assert outcome.code == 1
    assert "not valid gzip" in outcome.findings[0][1]


def test_config_maps_among_the_inputs_give_the_settings_in_their_order(judged):
    configs = config_map('metadataPolicy.version: "1.6"')
    defaults = config_map('metadataPolicy.version: "1.7"', name="yunikorn-defaults")
    text = stream(conflicting(), configs, defaults)
    assert judged(text).verdicts[0] == ("p", "warn")
    assert judged(text, "--set", "metadataPolicy.version=1.7").verdicts[0] == ("p", "reject")


def test_other_config_maps_are_skipped(judged):
    outcome = judged(config_map(block("- emails"), name="something-else"))
    assert (outcome.code, outcome.json) == (0, [])


def test_queues_in_a_config_map_of_another_name_get_a_warning(judged):
    outcome = judged(config_map(block(BAD_QUEUES), name="yunikorn-configs-7f9c"))
    assert (outcome.code, [line for line, _ in outcome.findings]) == (0, [1, 12, 13])
    assert "name it yunikorn-configs" in outcome.findings[0][1]
