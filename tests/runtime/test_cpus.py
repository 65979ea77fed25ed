"""The main job on this CPU, and under qemu on one without AVX2."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import shardline as sl
from builders import run_python

MAIN_JOB = Path(__file__).parents[2] / "scripts" / "main_job.py"


def test_the_main_job_passes():
    assert str(sl.build_info()) in run_python(MAIN_JOB)


if (sys.platform, platform.machine()) == ("linux", "x86_64"):

    @pytest.mark.slow
    def test_a_cpu_without_avx2_takes_other_paths():
        if not (qemu := shutil.which("qemu-x86_64")):
            pytest.skip("qemu-user is not installed")
        # The oldest that NumPy runs on. It has neither AVX nor carry-less multiplication.
        command = [qemu, "-cpu", "Nehalem", sys.executable, MAIN_JOB]
        # A host may have pinned NumPy's BLAS to its own CPU.
        env = os.environ | {"OPENBLAS_CORETYPE": "Nehalem"}
        output = subprocess.check_output(command, text=True, timeout=300, env=env)
        assert "'resize_kernels': 'plain'" in output
        assert "avx" not in output
