import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tools import oracle
from treadle.permissions.shell import commands


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (
            "X=1 git commit -m 'a b' && ls\\ x \"$y\"",
            [["git", "commit", "-m", "a b"], ["ls x", "$y"]],
        ),
        ("echo $(rm a) | wc >/dev/null -l", [["echo", "$(rm a)"], ["rm", "a"], ["wc", "-l"]]),
        ("python - <<'END'\nrm a\nEND\nls", [["python", "-"], ["ls"]]),
        ("for f in *; do export A=1; done", [["export", "A=1"]]),
        ("# nothing", []),
        ("echo é {\U0010ffff", [["echo", "é", "{\U0010ffff"]]),
        ("echo 'open", None),
        pytest.param("a=(" * 10_000, None, id="slow to parse"),
        pytest.param('"$(' * 300 + "a" + ')"' * 300, None, id="deep"),
        ("r\\\nm a", None),
    ],
)
def test_commands_as_plugins_get_them(command, words):
    assert commands(command) == words


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("oracle")


def test_the_oracle_sees_programs_and_files(folder):
    assert oracle.run("ok 'a b'; bad > f", folder) == ([["ok", "a b"], ["bad"]], ["f"])


@settings(max_examples=400)
@given(
    st.lists(st.sampled_from(oracle.PIECES), max_size=7).map(lambda parts: "ok " + "".join(parts))
)
@example('ok ""\\ad')
@example("ok -<<-E\nE\n")
@example("ok }\\$")
@example("''`ok`bad")
@example('>&"<(bad)"')
@example("ok ${x:-<(bad)}")
@example("ok <<E bad\nE\n")
@example("ok<<'E'E bad\nE\n")
def test_bash_does_no_more_than_was_judged(folder, command):
    oracle.check(command, folder)
