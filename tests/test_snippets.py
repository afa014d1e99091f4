"""The manual's Python snippets run as they stand, and its commands have flags that exist."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from so101_envs.cli.arguments import parse

sybil = pytest.importorskip("sybil")
from sybil.parsers.markdown import CodeBlockParser  # noqa: E402

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8")
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
}
# These pages' snippets need what an earlier step of the page makes, so each has its own test.
SERVER, FIRST_POLICY = "docs/server.md", "docs/tutorials/first-policy.md"
OTHERS = [
    page
    for page, text in PAGES.items()
    if "```python" in text and page not in (SERVER, FIRST_POLICY)
]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (ROOT, ROOT / "renderers"))))


def blocks(page, language):
    parser = CodeBlockParser(language, evaluator=lambda example: None)
    found = list(sybil.Sybil([parser], encoding="utf-8").parse(ROOT / page))
    assert len(found) == PAGES[page].count(f"```{language}\n")
    return found


def commands(page, program):
    """Give the arguments of each use of a program, with the page's variables filled in."""
    variables, found = {}, []
    for block in blocks(page, "sh"):
        text = block.parsed.replace("\\\n", " ")
        variables |= dict(re.findall(r'^(\w+)="?([^"\s][^"\n]*)', text, re.MULTILINE))
        for line in re.findall(rf"^{program} (.*)", text, re.MULTILINE):
            for name, value in reversed(variables.items()):
                line = line.replace(f"${name}", value)
            found.append(shlex.split(line, comments=True))
    return found


def python(*arguments, where="an earlier step"):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    if done.returncode:
        pytest.fail(f"{where}:\n{done.stderr}", pytrace=False)


def run_snippets(page):
    """Run each as a program of its own. One that begins with `# NAME.py` is saved as that."""
    for snippet in blocks(page, "python"):
        named = re.match(r"# (\w+\.py)\n", snippet.parsed)
        program = Path(named[1] if named else "snippet.py")
        program.write_text(snippet.parsed, "utf-8")
        python(program, where=f"{page}, line {snippet.line}")


@pytest.mark.parametrize("page", [page for page, text in PAGES.items() if "\nso101-envs " in text])
def test_the_commands_parse(page):
    for arguments in commands(page, "so101-envs"):
        parse(arguments)


@pytest.mark.slow
@pytest.mark.parametrize("page", OTHERS)
def test_the_snippets_run(page):
    run_snippets(page)


@pytest.mark.slow
def test_the_servers_page():
    command = [sys.executable, "-m", "so101_envs", *commands(SERVER, "so101-envs")[0]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.startswith("serving on") for line in server.stdout)
            run_snippets(SERVER)
        finally:
            server.terminate()


@pytest.mark.slow
def test_the_first_tutorial():
    flags = next(each for each in commands(FIRST_POLICY, "so101-envs") if each[0] == "train")
    python("-m", "so101_envs", *flags, "--iterations=12", "--worlds=4", "--layouts=2")
    run_snippets(FIRST_POLICY)
