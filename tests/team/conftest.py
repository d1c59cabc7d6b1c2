import pytest

from faultproxy import FaultProxy
from s3server import S3Server


@pytest.fixture(scope="session")
def s3(tools, tmp_path_factory):
    server = S3Server(tools, tmp_path_factory.mktemp("s3"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def bucket(s3, monkeypatch):
    """The URL of a store that does not exist yet, with the environment set for it."""
    for name, value in s3.environment().items():
        monkeypatch.setenv(name, value)
    return f"s3://{s3.new_bucket()}/team/history"


@pytest.fixture
def proxy(s3, bucket, monkeypatch):
    """From here on, the bucket is reached through this proxy."""
    with FaultProxy(s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        yield proxy


@pytest.fixture(params=["folder", "s3"])
def location(request, tmp_path):
    return request.getfixturevalue("bucket") if request.param == "s3" else str(tmp_path / "store")
