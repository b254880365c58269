import textwrap

import pytest


@pytest.fixture
def plugin(daemon):
    """Install a plugin in the user's folder: `plugin("a", source)`, or `plugin("a.sh", source)`."""

    def install(name, source):
        path = daemon.write(
            f"plugins/{name if '.' in name else name + '.py'}", textwrap.dedent(source).lstrip()
        )
        path.chmod(0o644 if path.suffix == ".py" else 0o755)
        return path

    return install
