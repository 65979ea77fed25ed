"""What importing and installing shardline brings along."""

import importlib.metadata
import re

import shardline as sl
from builders import run_code


def test_import_pulls_in_nothing_but_numpy_and_the_standard_library():
    code = """
        import sys
        import numpy

        before = set(sys.modules)
        import shardline

        added = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(sorted(added - sys.stdlib_module_names - {"numpy"}))
    """
    assert run_code(code) == "['shardline']\n"


def test_numpy_is_the_only_requirement():
    required = [line for line in importlib.metadata.requires("shardline") if "extra ==" not in line]
    assert [re.match(r"[\w-]+", line).group() for line in required] == ["numpy"]


def test_build_info_tells_the_version_and_whether_jpeg_has_simd():
    info = sl.build_info()
    assert info["version"] == importlib.metadata.version("shardline")
    assert isinstance(info["libjpeg_turbo_simd"], bool)
