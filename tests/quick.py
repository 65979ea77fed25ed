"""The option `--quick`, for a run of under three minutes.

It leaves out the tests that need a framework, a server program or many seconds, and gives property
tests fewer examples.
"""

import re
import sys

import pytest
from hypothesis import settings

FRAMEWORKS = {
    *("torch", "torchvision", "torchdata", "timm", "lightning", "accelerate", "transformers"),
    *("tensorflow", "keras", "jax", "ray", "aistore", "webdataset", "tfrecord", "nvidia"),
    *("datasets", "open_clip"),
}
# Those that import a framework, and one that decodes every JPEG three ways.
FIXTURES = {"torch", "transforms", "tf", "wds", "runs"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help=__doc__)


def pytest_configure(config):
    if config.getoption("quick"):
        settings.register_profile("quick", settings(), max_examples=15)
        settings.load_profile("quick")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.match("test_*.py"):
        imports = r'^(?:import |from |\w+ = pytest.importorskip\(")(?:shardline\.)?(\w+)'
        imported = re.findall(imports, collection_path.read_text(), re.MULTILINE)
        if FRAMEWORKS.intersection(imported):
            return True
    return None


def pytest_collection_modifyitems(config, items):
    def slow(item):
        return item.get_closest_marker("slow") or FIXTURES.intersection(item.fixturenames)

    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if slow(item)])
        items[:] = [item for item in items if not slow(item)]


@pytest.fixture(scope="session")
def server_programs(pytestconfig):
    """For the fixtures of servers, which a test may ask for only once it runs."""
    if pytestconfig.getoption("quick"):
        pytest.skip("--quick starts no server program")


@pytest.fixture(autouse=True)
def _imports_no_framework(pytestconfig):
    """Keeps `--quick` true to its word on a machine that has the frameworks."""
    before = FRAMEWORKS & sys.modules.keys()
    yield
    if pytestconfig.getoption("quick"):
        assert FRAMEWORKS & sys.modules.keys() == before, "mark this test as `slow`"
