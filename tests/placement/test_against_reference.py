"""The engine's columns, counts, caches and wake-ups against the plain reference, in clusters that keep changing."""

import pytest

from tests.placement.history import History

_MOST_WAITING = 15


@pytest.mark.parametrize("seed", range(10))
def test_the_nodes_that_fit_are_those_of_the_reference(seed):
    """The same pods are asked about again and again, so that most answers come from what the engine has kept."""
    history, fitting = History(seed, probes=30), []
    for _ in range(8):
        for pod in history.probes:
            expected, verdict = history.feasible_nodes(pod), history.examiner.verdict(pod)
            assert verdict.nodes == expected, pod
            assert verdict.chosen in (expected or [None]), pod
            fitting.append(bool(expected))
        for _ in range(10):
            history.change()
    assert 0.1 < sum(fitting) / len(fitting) < 0.9


@pytest.mark.parametrize("seed", range(10))
def test_a_pod_is_placed_as_soon_as_the_reference_has_a_node_for_it(seed):
    history, woken = History(seed, probes=60), 0
    for newcomer in history.probes:
        if len(history.waiting()) > _MOST_WAITING:
            history.remove(history.waiting()[0])
        history.put(newcomer)
        history.change()
        history.change()
        for pod, node in history.placements():
            assert node in history.feasible_nodes(pod), pod
            woken += pod["metadata"]["uid"] != newcomer["metadata"]["uid"]
        assert [pod for pod in history.waiting() if history.feasible_nodes(pod)] == []
    assert woken
