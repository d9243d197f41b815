import pytest
from serving import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def client(server, request):
    return getattr(server, request.param)
