import pytest


@pytest.fixture
def yolo(client, workspace):
    """A session in which nothing asks."""
    return client.session(workspace, mode="yolo")
