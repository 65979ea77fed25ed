"""The data-parallel peers that `mesh=` names."""

import torch.distributed
from torch.distributed.device_mesh import DeviceMesh

from shardline._loader._ranks import Group

Mesh = DeviceMesh | torch.distributed.ProcessGroup

_MODEL_PARALLEL = {"tp", "cp", "sp", "pp", "tensor", "context", "sequence", "pipeline", "model"}


def group_of(mesh: Mesh) -> Group:
    if isinstance(mesh, DeviceMesh):
        for name, size in zip(mesh.mesh_dim_names or (), mesh.shape, strict=False):
            if size > 1 and _MODEL_PARALLEL & set(name.lower().split("_")):
                raise ValueError(
                    f"mesh= has the dimension {name!r}, whose ranks must get the same batches; "
                    'pass the data-parallel part alone, such as mesh["dp"]'
                )
        members = mesh.mesh.flatten().tolist()
    elif isinstance(mesh, torch.distributed.ProcessGroup):
        members = torch.distributed.get_process_group_ranks(mesh)
    else:
        raise TypeError(
            "mesh must be a DeviceMesh or a process group that this rank is in, not "
            f"{type(mesh).__name__}"
        )
    if (own := torch.distributed.get_rank()) not in members:
        raise ValueError(f"rank {own} is not in mesh=, whose ranks are {members}")
    return Group(tuple(members), own)
