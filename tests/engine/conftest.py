import pytest

from tests.engine.cluster import Cluster


@pytest.fixture
def cluster():
    return Cluster()
