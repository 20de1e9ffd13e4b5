import pytest

from tests.flink.jobs.recorded import VERSIONS, Recorded


@pytest.fixture(scope="session", params=VERSIONS)
def flink(request):
    return Recorded(request.param)
