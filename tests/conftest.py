import contextlib

import hypothesis
import pytest

from support.daemon import Daemon
from support.model import Model

hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis.settings.register_profile("fuzz", max_examples=10_000, deadline=None, database=None)
hypothesis.settings.load_profile("quick")


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model():
    """A scripted model. Every history that it is sent must be one that a provider accepts."""
    with contextlib.closing(Model()) as model:
        yield model
    assert model.faults == []


@pytest.fixture
def workspace(tmp_path):
    folder = tmp_path.resolve() / "work"
    folder.mkdir()
    (folder / "a.txt").write_text("alpha\n")
    (folder / "b.txt").write_text("bravo\n")
    return folder


@contextlib.contextmanager
def _lent(daemon, model, workspace):
    daemon.env |= model.env
    daemon.cwd = workspace
    logged = len(daemon.log)
    yield daemon
    daemon.reset()
    assert "Traceback" not in daemon.log[logged:], daemon.log[logged:]


@pytest.fixture(scope="session")
def shared_daemon(tmp_path_factory):
    daemon = Daemon(tmp_path_factory.mktemp("home").resolve())
    yield daemon
    daemon.stop()


@pytest.fixture
def daemon(shared_daemon, model, workspace):
    """A daemon that other tests have used, with its clients pointed at `model` and `workspace`."""
    with _lent(shared_daemon, model, workspace):
        yield shared_daemon


@pytest.fixture
def own_daemon(tmp_path, model, workspace):
    """The same, in a new home, for a test that stops, kills or counts."""
    daemon = Daemon(tmp_path.resolve())
    try:
        with _lent(daemon, model, workspace):
            yield daemon
    finally:
        daemon.stop()


@pytest.fixture
def client(daemon):
    return daemon.connect()


@pytest.fixture
def session(client, workspace):
    return client.session(workspace)
