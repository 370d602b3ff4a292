import json
import os
import shutil
import subprocess
import sys

import pytest

from jaxbeh import shell

AWKWARD = [
    *("~", "~/my data", "--out=~/a b", "v ~ match + (1 | id)", "d ~ `a b`", "C(x, 'b')", "a,b"),
    *("50%", "%PATH%", "$HOME", "a&b", "a;b", "*.csv", "mean[1]=0.3", "x_{}", "go!", "@a", "#a"),
    *("é 日本", "it’s $1", "“a”", "-0.5", "-a.b", "007", "1kb", "a^b<c>", "C:\\data\\a.csv"),
    *('C(x, "b") | y', "C:\\my data\\", 'a\\"b', "", "$a & b"),
]
ECHO = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


@pytest.mark.parametrize(
    ("name", "program", "start"),
    [
        ("sh", "sh", ""),
        ("sh", "bash", ""),
        ("sh", "zsh", ""),
        ("PowerShell", "pwsh", "& "),
    ],
)
def test_a_shell_hands_over_every_argument_unchanged(name, program, start):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    line = start + shell.join([*ECHO, *AWKWARD], name)
    assert json.loads(subprocess.check_output([program, "-c", line])) == AWKWARD


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        ("a&b|(c)", '"a&b|(c)"'),
        ("$a `b`", '"$a `b`"'),
        ("a%PATH%b", '"a"^%"PATH"^%"b"'),
        ('C(x, "b") | y', '"C(x, ""b"") | y"'),
        ("C:\\my data\\", '"C:\\my data\\\\"'),
    ],
)
def test_cmd_gets_its_own_quoting(argument, expected):
    assert shell.join([argument], "cmd") == expected


def test_a_usual_line_is_the_same_in_every_shell():
    arguments = ["rdm", "~/my data", "-f", "k ~ E + (1 | id)", "--where", "phase=test"]
    lines = {shell.join(arguments, name) for name in ("sh", "cmd", "PowerShell")}
    assert lines == {'rdm "~/my data" -f "k ~ E + (1 | id)" --where phase=test'}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [({"PROMPT": "$P$G"}, '"$it\'s"'), ({}, "'$it''s'"), ({"MSYSTEM": "x"}, "'$it'\"'\"'s'")],
)
def test_the_user_s_shell_is_recognised_on_windows(environment, expected, monkeypatch):
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(os, "environ", environment)
        line = shell.join(["$it's"])
    assert line == expected
