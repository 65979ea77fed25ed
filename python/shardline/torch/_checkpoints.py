"""Migrates a `torch.distributed.checkpoint` that holds a loader state of version 1."""

import dataclasses
import json
import os
import pickle
import tempfile
import warnings
from pathlib import Path
from typing import Any

_DATA_FILE = "shardline-cursors.distcp"


def migrate_checkpoint(folder: str | os.PathLike[str]) -> bool:
    """Fix a `torch.distributed.checkpoint` whose load fails with "Missing key ... origin.cursors".

    Call it once, from one process. It adds a small file to the folder and replaces `.metadata`;
    the files with the model are neither read nor changed. Like loading, it unpickles, so trust the
    checkpoint. Returns whether there was anything to fix.
    """
    import torch.distributed.checkpoint

    dcp: Any = torch.distributed.checkpoint
    metadata = dcp.FileSystemReader(folder).read_metadata()
    # Version 1 had a list of dicts there, of which each value became a key of its own.
    paths = {
        key: (path[:end], path[end:])
        for key, path in (metadata.planner_data or {}).items()
        for end in range(2, len(path))
        if path[end - 2 : end] == ("origin", "cursors") and isinstance(path[end], int)
    }
    if not paths:
        return False
    with warnings.catch_warnings(), tempfile.TemporaryDirectory(dir=folder) as scratch:
        warnings.filterwarnings("ignore", "torch.distributed is disabled")
        values = dict.fromkeys(paths)
        dcp.load(values, checkpoint_id=folder, no_dist=True)
        cursors: dict[tuple[Any, ...], dict[Any, Any]] = {}
        for key, (head, tail) in paths.items():
            parent = cursors.setdefault(head, {})
            for step in tail[:-1]:
                parent = parent.setdefault(step, {})
            parent[tail[-1]] = values[key]
        keys = {".".join(map(str, head)): head for head in cursors}
        joined = {key: json.dumps(_with_lists(cursors[head])) for key, head in keys.items()}
        added = dcp.save(joined, checkpoint_id=scratch, no_dist=True)
        [data_file] = Path(scratch).glob("*.distcp")
        data_file.replace(Path(folder, _DATA_FILE))

        for key in paths:
            del metadata.state_dict_metadata[key], metadata.planner_data[key]
        metadata.state_dict_metadata.update(added.state_dict_metadata)
        metadata.planner_data.update(keys)
        metadata.storage_data = {
            index: place for index, place in metadata.storage_data.items() if index.fqn not in paths
        } | {
            index: dataclasses.replace(place, relative_path=_DATA_FILE)
            for index, place in added.storage_data.items()
        }
        with Path(scratch, "mended").open("wb") as file:
            pickle.dump(metadata, file)
            file.flush()
            os.fsync(file.fileno())
        Path(scratch, "mended").replace(Path(folder, ".metadata"))
    return True


def _with_lists(value: Any) -> Any:
    """Dicts whose keys are positions, as lists."""
    if not isinstance(value, dict):
        return value
    if 0 in value:
        return [_with_lists(value[position]) for position in range(len(value))]
    return {key: _with_lists(item) for key, item in value.items()}
