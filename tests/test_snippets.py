"""Every Python snippet of the manual runs as it stands, as a program of its own."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

sybil = pytest.importorskip("sybil")
from sybil.parsers.markdown import CodeBlockParser  # noqa: E402

ROOT = Path(__file__).parents[1]
PAGES = [
    path.relative_to(ROOT).as_posix()
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")))
    if "```python" in path.read_text("utf-8")
]
COMMAND = [sys.executable, "-m", "so101_envs"]


def blocks(page, language):
    parser = CodeBlockParser(language, evaluator=lambda example: None)
    return list(sybil.Sybil([parser], encoding="utf-8").parse(ROOT / page))


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=900)
    return done.stderr if done.returncode else None


@contextlib.contextmanager
def first_command_running(page):
    """Start the server as the page tells its reader to."""
    arguments = blocks(page, "sh")[0].parsed.split()[1:]
    with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, text=True) as server:
        try:
            assert any(line.startswith("serving on") for line in server.stdout)
            yield
        finally:
            server.terminate()


@contextlib.contextmanager
def a_recording(page):
    """Make a small dataset in the place of the one that the reader records."""
    pytest.importorskip("lerobot")
    small = "--task Lift-v1 --episodes 1 --cameras front --resolution 64x48 --backend mujoco"
    assert run(*COMMAND, "collect", "data/desk", *small.split()) is None
    yield


EARLIER_STEPS = {"docs/server.md": first_command_running, "docs/tutorials/real-arm.md": a_recording}


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_snippets_run(page, tmp_path, monkeypatch):
    """A page's snippets share only a folder. One that begins with `# NAME.py` is saved as that."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (ROOT, ROOT / "renderers"))))
    snippets = blocks(page, "python")
    assert len(snippets) == (ROOT / page).read_text("utf-8").count("```python")
    with EARLIER_STEPS.get(page, contextlib.nullcontext)(page):
        for snippet in snippets:
            named = re.match(r"# (\w+\.py)\n", snippet.parsed)
            program = Path(named[1] if named else "snippet.py")
            program.write_text(snippet.parsed, "utf-8")
            if error := run(sys.executable, program):
                pytest.fail(f"{page}, line {snippet.line}:\n{error}", pytrace=False)
