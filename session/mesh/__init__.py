"""One model on many devices: dense layers replicated, the batch split, large tables sharded."""

from jaxnet.engine.shards import ShardedTable
from jaxnet.session.mesh.functions import MeshFunctions
from jaxnet.session.mesh.placement import Placement, local_shards, mesh_of, to_host

__all__ = ["MeshFunctions", "Placement", "ShardedTable", "local_shards", "mesh_of", "to_host"]
