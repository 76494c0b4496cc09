"""Names for the machines that tasks are meant for. A `LocalSession` runs all in one process."""

from __future__ import annotations

from typing import Any

from jaxnet.core.context import DefaultManaged


class Cluster(DefaultManaged):
    """Keeps a list of the nodes that are made while it is current."""

    def __init__(self) -> None:
        self._kwargs: dict[str, dict[str, Any]] = {}

    def add_node(self, node: Node) -> None:
        self._kwargs.setdefault(str(node), {}).update(node.kwargs())

    def nodes(self) -> list[str]:
        return list(self._kwargs)

    def node_kwargs(self) -> dict[str, dict[str, Any]]:
        return self._kwargs

    def __repr__(self) -> str:
        return f"Cluster(nodes={self.nodes()}, node_kwargs={self._kwargs})"


class Node(DefaultManaged):
    """Tasks that are made inside `with Node("trainer"):` belong to that node."""

    def __init__(self, node: Any = "local", **kwargs: Any) -> None:
        self._name, self._kwargs = str(node), kwargs
        Cluster.current().add_node(self)

    def kwargs(self) -> dict[str, Any]:
        return self._kwargs

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Node(name={self._name}, kwargs={self._kwargs})"


def node_name(node: Any = None) -> str:
    """The name of `node`, or of the current one."""
    return str(Node.current() if node is None else Node(node))
