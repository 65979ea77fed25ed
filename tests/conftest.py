"""Settings for the whole suite, and the reference libraries as fixtures."""

import os
import signal

import pytest
import shardline as sl
from builders import STORAGE, TAR, TFRECORD, numbered_shards
from hypothesis import HealthCheck, settings

settings.register_profile(
    "shardline",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("shardline")

pytest_plugins = ["quick"]
pytest.register_assert_rewrite("loops", "written")

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

if not sl.build_info()["libjpeg_turbo_simd"]:
    # Tests read the standard error of child processes.
    os.environ["PYTHONWARNINGS"] = "ignore:shardline was built without nasm"
    # On corrupt data libjpeg-turbo's SIMD gives other pixels, so Pillow must not use its own.
    os.environ["JSIMD_FORCENONE"] = "1"

# A shell ignores SIGINT in background jobs, and child processes would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def _fail_skip_in_ci(report, config):
    must_run = os.environ.get("CI") == "true" and not config.getoption("quick")
    if must_run and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"With CI=true every test must run. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_skip_in_ci((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_skip_in_ci((yield), collector.config)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHARDLINE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """The folder of cached indexes, for one test alone."""
    root = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("SHARDLINE_CACHE_DIR", str(root))
    return root / "index"


@pytest.fixture(scope="session")
def scratch(tmp_path_factory):
    """A folder for property tests, whose examples cannot each have a `tmp_path`."""
    return tmp_path_factory.mktemp("scratch")


@pytest.fixture(params=[TAR, TFRECORD], ids=lambda format: format.name)
def format(request):
    return request.param


@pytest.fixture(params=STORAGE)
def shards_of(request, tmp_path):
    """Makes numbered shards that can seek, or compressed ones that must be streamed."""
    compress = STORAGE[request.param]
    return lambda *counts, bad=(): numbered_shards(tmp_path, counts, bad=bad, compress=compress)


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="session")
def transforms():
    return pytest.importorskip("torchvision.transforms")


@pytest.fixture(scope="session")
def wds():
    return pytest.importorskip("webdataset")
