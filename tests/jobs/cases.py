"""Runs many cases in one launch of two ranks, since a launch takes far longer than a case."""

import gc
import json
import os
import sys
import warnings
from pathlib import Path

import torch.distributed as dist

# If it is imported after init_process_group, its default arguments keep the group alive. Gloo's
# threads then outlast destroy_process_group, and can abort the process while Python shuts down.
import torch.distributed.nn  # noqa: F401

RANK = int(os.environ.get("RANK", "0"))
_CASES = []


def case(function):
    _CASES.append(function)
    return function


def run():
    """Saves each case's result, or the message of its ValueError or UserWarning."""
    if not dist.is_initialized():
        dist.init_process_group("gloo")
    outcomes = {}
    gc.freeze()
    for number, function in enumerate(_CASES):
        # As after a restart, the loaders and notes of earlier cases no longer count. A loader that
        # raised lives on in its traceback until it is collected.
        gc.collect()
        os.environ["TORCHELASTIC_RESTART_COUNT"] = str(number)
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*world_size=1")
            try:
                outcomes[function.__name__] = function()
            except (ValueError, UserWarning) as error:
                outcomes[function.__name__] = f"{type(error).__name__}: {error}"
        dist.barrier()
    Path(sys.argv[1], f"rank-{RANK}.json").write_text(json.dumps(outcomes))
    dist.destroy_process_group()
