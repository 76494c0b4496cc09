"""One model on many devices: dense layers replicated, the batch split, large tables sharded."""

from jaxnet.engine.shards import ShardedTable
from jaxnet.session.mesh.cluster import connect
from jaxnet.session.mesh.functions import MeshFunctions
from jaxnet.session.mesh.placement import Placement
from jaxnet.session.mesh.split_table import to_host

__all__ = ["MeshFunctions", "Placement", "ShardedTable", "connect", "to_host"]
