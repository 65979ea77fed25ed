"""The code blocks of the manual, and ways to run them."""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import shardline as sl

ROOT = Path(__file__).parents[2]
PAGES = {
    path.relative_to(ROOT).as_posix().removeprefix("docs/"): path
    for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
}


def blocks(name):
    """Pairs of language and code, without diagrams and sample output."""
    found = re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[name].read_text(), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language != "text"]


class Page:
    """Its blocks run in order, and its Python blocks share their names."""

    def __init__(self, name):
        self.name, self.left, self.names = name, blocks(name), {"sl": sl}

    def take(self, language):
        found, code = self.left.pop(0)
        assert found == language
        return code

    def python(self, **given):
        """`given` is what the text around the block takes for granted."""
        self.names |= given
        exec(compile(self.take("python"), self.name, "exec"), self.names)
        return self.names

    def shell(self):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = ["bash", "-e", "-o", "pipefail", "-c", self.take("sh")]
        return _output(command, env=os.environ | {"PATH": path})

    def make(self):
        """A dry run, since these targets build the project and run these tests."""
        make = 'make() { MAKEFLAGS= command make --dry-run SIMD=any "$@"; }\n'
        return _output(["bash", "-e", "-c", make + self.take("sh")], cwd=ROOT)


def _output(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def documented(name):
    yield (page := Page(name))
    assert page.left == [], "these blocks were not run"
