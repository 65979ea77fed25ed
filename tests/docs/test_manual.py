"""What holds for the manual as a whole."""

import inspect
import re
import runpy
import typing
from pathlib import Path

import pytest
import shardline as sl
from shardline._export._transform import TransformOptions
from shardline._loader._loader import LoaderOptions

from .pages import PAGES, ROOT, blocks


@pytest.mark.parametrize("name", [name for name in PAGES if blocks(name)])
def test_every_page_with_code_is_run_by_some_test(name):
    tests = "".join(path.read_text() for path in Path(ROOT, "tests").rglob("test_*.py"))
    assert f'documented("{name}")' in tests


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    page = PAGES[name]
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\((?:docs/)?([\w/-]+\.md)\)", PAGES["README.md"].read_text())
    assert {*listed, "README.md"} == set(PAGES)


def test_the_messages_under_troubleshooting_exist():
    files = [*ROOT.glob("python/**/*.py"), *ROOT.glob("rust/*/src/**/*.rs")]
    # Long strings continue on the next line.
    code = re.sub(r'\\\n\s*|"\n\s*f?"', "", "".join(path.read_text() for path in files))
    cells = re.findall(r'^\| (".*?") \|', PAGES["troubleshooting.md"].read_text(), re.MULTILINE)
    messages = re.findall(r'"(.*?)"', "".join(cells))
    assert messages
    assert [own for own in messages if own not in code] == []


@pytest.mark.slow
def test_the_api_reference_is_current():
    page = runpy.run_path(ROOT / "scripts" / "api_reference.py")["page"]()
    assert PAGES["api.md"].read_text() == page + "\n", "run make api"


@pytest.mark.parametrize(
    ("declared", "function"),
    [(LoaderOptions, sl.Loader.__init__), (TransformOptions, sl.transform)],
)
def test_the_adapters_declare_the_keywords_that_they_hand_on(declared, function):
    hints = typing.get_type_hints(function)
    parameters = inspect.signature(function).parameters.values()
    keywords = {p.name: hints[p.name] for p in parameters if p.kind == p.KEYWORD_ONLY}
    keywords.pop("batch_sampler", None)  # It stands for `batch_size`, which they declare apart.
    assert typing.get_type_hints(declared) == keywords
