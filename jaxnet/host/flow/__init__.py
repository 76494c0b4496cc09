"""Host operators that move data: queues, datasets, collectors and readers.

Importing the package registers them.
"""

from jaxnet.host.flow import appending, collectors, cursors, packing, queue_ops, readers

__all__ = ["appending", "collectors", "cursors", "packing", "queue_ops", "readers"]
