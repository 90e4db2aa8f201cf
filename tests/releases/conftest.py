import pytest

from tests.releases.code import RELEASES, released


@pytest.fixture(scope="session", params=RELEASES)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def old(version):
    """The environment variables with which a process runs the released code."""
    with released(version) as env:
        yield env
