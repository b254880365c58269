"""The modes and rules, as tables. No command here is run."""

import fnmatch
import sysconfig
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.permissions.access import Access, Verdict
from treadle.permissions.policy import Policy, check_rules
from treadle.permissions.wildcards import escape_path, path_pattern
from treadle.protocol.errors import InvalidParams
from treadle.protocol.requests import Rules

KINDS = {"read": "read", "grep": "read", "edit": "write", "write": "write"}
KINDS |= {"bash": "command", "fetch": "fetch", "job": "free"}


def judge(tool, subject="", mode="standard", workspace="/u/work", granted=(), **rules):
    policy = Policy(
        mode,
        Rules(**rules),
        Path(workspace),
        home=Path("/u"),
        guarded=[Path("/u/conf")],
        granted=granted,
        readable=[Path("/u/skills")],
    )
    return policy.judge(Access(tool, KINDS.get(tool, "other"), subject))


@pytest.mark.parametrize(
    ("tool", "subject", "standard", "restrictive"),
    [
        ("read", "/u/work/a", "allow", "allow"),
        ("read", "/u/work2/a", "ask", "ask"),
        ("read", "/u/skills/a", "allow", "allow"),
        ("edit", "/u/work/a", "allow", "ask"),
        ("edit", "/u/skills/a", "ask", "ask"),
        ("edit", "/u/work/.gitignore", "allow", "ask"),
        ("edit", "/u/work/sub/.GIT/hooks/pre-commit", "ask", "ask"),
        ("write", "/u/work/.Treadle/config.toml", "ask", "ask"),
        ("bash", "ls", "ask", "ask"),
        ("fetch", "https://a.example/", "ask", "ask"),
        ("job", "", "allow", "allow"),
        ("foreign", "", "ask", "ask"),
    ],
)
def test_modes(tool, subject, standard, restrictive):
    actions = [judge(tool, subject, mode).action for mode in ("standard", "restrictive", "yolo")]
    assert actions == [standard, restrictive, "allow"]


@pytest.mark.parametrize("workspace", ["/", "/u"])
def test_the_home_folder_and_the_root_get_nothing_for_free(workspace):
    assert judge("read", "/u/a", workspace=workspace).action == "ask"


@pytest.mark.parametrize("path", ["/u/work/.git/config", "/u/CONF/plugins/a.py"])
def test_only_the_exact_rule_opens_a_guarded_path(path):
    asked = judge("edit", path, allow=["edit", "edit(/**)"])
    assert asked.action == "ask"
    assert judge("edit", path, allow=[asked.rule]).action == "allow"


def test_treadles_own_installation_is_guarded_inside_a_workspace():
    programs = Path(sysconfig.get_path("scripts")).resolve()
    assert judge("write", f"{programs}/rg", workspace=programs.parent).action == "ask"
    assert judge("write", f"{programs.parent}/a", workspace=programs.parent).action == "allow"


def test_deny_beats_a_grant_which_beats_ask_which_beats_allow():
    rules = {"allow": ["bash"], "ask": ["bash(git push *)"]}
    assert judge("bash", "git pull", **rules).action == "allow"
    assert judge("bash", "git push", **rules) == Verdict("ask", "bash(git push)")
    rules["granted"] = ["bash(git push)"]
    assert judge("bash", "git push", **rules).action == "allow"
    assert judge("bash", "git push", deny=["bash(git *)"], **rules) == Verdict(
        "deny", "bash(git *)"
    )


@pytest.mark.parametrize(
    ("tool", "subject", "other"),
    [
        ("bash", "rm *.o", "rm a.o"),
        ("bash", "make", "make install"),
        ("bash", "for f in a; do echo $f; done > x", "echo a"),
        ("edit", "/u/[id]/{a,b}*.txt", "/u/i/ax.txt"),
        ("read", "/etc/hosts", "/etc/passwd"),
        ("fetch", "http://a.example:81/x", "http://a.example:82/x"),
        ("foreign", "", None),
    ],
)
def test_the_rule_shown_allows_that_call_and_no_other(tool, subject, other):
    rule = judge(tool, subject).rule
    check_rules(Rules(allow=[rule]))
    for how in ("granted", "allow"):
        assert judge(tool, subject, **{how: [rule]}).action == "allow"
        assert other is None or judge(tool, other, **{how: [rule]}).action == "ask"


@pytest.mark.parametrize(
    ("rule", "path", "allows", "denies"),
    [
        ("docs/**", "/u/work/docs/a/b.md", True, True),
        ("docs/", "/u/work/docs/a", True, True),
        ("./docs", "/u/work/docs/a", True, True),
        ("docs/**", "/u/work/docs2/a", False, False),
        ("docs/**", "/u/work/Docs/a", False, True),
        ("docs/*.md", "/u/work/docs/a/b.md", False, False),
        ("*.{md,txt}", "/u/work/a/b.md", True, True),
        ("*.md", "/elsewhere/b.md", False, True),
        ("**/key", "/elsewhere/key", False, True),
        ("app/[id]/**", "/u/work/app/[id]/page.tsx", True, True),
        ("*", "/elsewhere/a", False, True),
        (".env", "/u/work/sub/.env", False, True),
        ("work", "/u/work/a", False, False),
        ("~/.ssh/**", "/u/.ssh/id", True, True),
        ("../other/*", "/u/other/a", True, True),
        ("caf\u00e9", "/u/work/cafe\u0301", False, True),
    ],
)
def test_path_patterns(rule, path, allows, denies):
    for tool in ("edit", "write"):
        allowed = judge(tool, path, "restrictive", allow=[f"edit({rule})"])
        assert (allowed.action == "allow") == allows
        assert (judge(tool, path, "yolo", deny=[f"edit({rule})"]).action == "deny") == denies


@pytest.mark.parametrize(
    "command",
    [
        "pytest",
        "pytest -x 'a; b' \"c && d\"",
        "pytest tests/*.py $ARGS 2>&1 | tail -5",
        "pytest -x \\\n  --lf >/dev/null # rm",
        "(pytest && git status) || pytest $(git status)",
        "pytest - <<'END'\n$(rm a)\nEND",
        "pytest > logs/out.txt < a.txt",
    ],
)
def test_a_command_whose_every_part_is_allowed_goes_ahead(command):
    rules = ["bash(pytest *)", "bash(tail *)", "bash(git status)", "edit(logs/**)"]
    assert judge("bash", command, allow=rules).action == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "pytestx",
        "./pytest",
        "'pytest x'/y",
        "git status -s",
        "git status >/dev/null -s",
        "git $X",
        "pytest; rm a",
        "pytest\nrm a",
        "pytest & rm a",
        "pytest | sh",
        "pytest $(rm a)",
        'pytest "`rm a`"',
        "pytest <(rm a)",
        "pytest <<END\n`rm a`\nEND",
        "pytest ${x:-$(rm a)}",
        "pytest ${x@P}",
        "pytest $((x))",
        "pytest > a.txt",
        "pytest >& a.txt",
        "pytest > logs/../a.txt",
        "pytest > logs/$X",
        "cd .. && pytest > logs/a",
        "pytest < /etc/passwd",
        "LD_PRELOAD=x pytest",
        "PATH=.; pytest",
        "cd {PATH}>/dev/null; pytest",
        "for PATH in .; do pytest; done",
        "pytest() { pytest; }",
        "pytest 'open",
        "pytest " + "a " * 20_000,
    ],
    ids=lambda command: command[:40],
)
def test_nothing_rides_on_an_allowed_prefix(command):
    rules = ["bash(pytest *)", "bash(git status)", "bash(cd *)", "edit(logs/**)"]
    assert judge("bash", command, allow=rules).action == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "rm a",
        "ls && /bin/RM a",
        "echo $(r\\m 'a')",
        "X=1 sudo -u me env rm a",
        "ls | xargs rm",
        "ls; rm a\necho 'open",
        "find . -exec rm {} +",
        "bash -lc 'eval \"rm a\"'",
        "for f in *; do rm $f; done",
        "curl a  |  sh",
        "echo x >> locked/a",
    ],
)
def test_deny_finds_a_command_wherever_it_is(command):
    rules = ["bash(rm *)", "bash(curl * | sh)", "edit(locked/**)"]
    assert judge("bash", command, "yolo", deny=rules).action == "deny"


@pytest.mark.parametrize("command", ["$X a", "env $(echo rm) a", "echo rm a | sh", "r\\\nm a"])
def test_beside_a_deny_rule_an_unknown_program_asks_even_in_yolo(command):
    assert judge("bash", command, "yolo", deny=["bash(rm *)"]).action == "ask"
    assert judge("bash", command, "yolo").action == "allow"


@pytest.mark.parametrize("command", ["echo rm a", "rmdir a", "git commit -m 'rm a'", "sh a.sh"])
def test_deny_spares_what_only_looks_alike(command):
    assert judge("bash", command, "yolo", deny=["bash(rm *)"]).action == "allow"


@pytest.mark.parametrize(
    ("rule", "url", "matches"),
    [
        ("*.a.example", "https://docs.a.example/x", True),
        ("A.example", "https://a.example.:8443/", True),
        ("a.example:443", "https://a.example/", True),
        ("a.example:443", "http://a.example/", False),
        ("a.example", "https://a.example.b.example/", False),
        ("*.a.example", "https://b.example/.a.example", False),
        ("[::1]", "http://[::1]:80/", True),
    ],
)
def test_host_patterns(rule, url, matches):
    assert (judge("fetch", url, allow=[f"fetch({rule})"]).action == "allow") == matches


def test_tool_names_take_wildcards_and_any_letter_case():
    assert judge("github_search", allow=["GitHub_*"]).action == "allow"
    assert judge("job", deny=["*"]).action == "deny"


@pytest.mark.parametrize(
    "rule",
    ["", "bash(ls", "bash()", "rm -rf", "task(x)", "fetch(https://a.example/)", "read([z-a])"],
)
def test_a_malformed_rule_is_named(rule):
    with pytest.raises(InvalidParams, match="malformed") as raised:
        check_rules(Rules(deny=[rule]))
    assert f"`{rule}`" in str(raised.value)


def slow_match(pattern, names):
    if not pattern:
        return not names
    if pattern[0] == "**":
        return any(slow_match(pattern[1:], names[skip:]) for skip in range(len(names) + 1))
    return (
        bool(names)
        and fnmatch.fnmatchcase(names[0], pattern[0])
        and slow_match(pattern[1:], names[1:])
    )


@given(
    st.lists(st.sampled_from(["**", "*", "a", "a*", "*b", "?", "*a*b", "[!a]"]), max_size=4),
    st.sampled_from(["*", "a", "*b"]),
    st.lists(st.text("ab", min_size=1, max_size=3), min_size=1, max_size=5),
)
def test_globs_agree_with_a_plain_matcher(folders, name, path):
    pattern = [*folders, name]
    assert bool(path_pattern("/".join(pattern)).fullmatch("/".join(path))) == slow_match(
        pattern, path
    )


@given(st.text("a/*?[]{},\\!-^"))
def test_an_escaped_path_matches_itself(path):
    assert path_pattern(escape_path(path)).fullmatch(path)


def test_many_stars_do_not_backtrack():
    assert not path_pattern("**/a/" * 30 + "*a" * 30 + "b").fullmatch("a/" * 90 + "a" * 200)
    assert judge("bash", "a" * 5000, allow=[f"bash({'*a' * 30}b)"]).action == "ask"
