"""`Workspace`: blobs, and the nets that have been created over them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np

from jaxnet.core.blob_reference import text_of
from jaxnet.core.plan import Plan
from jaxnet.engine import Runner, Store, devices, to_host
from jaxnet.errors import RunError
from jaxnet.host.blobs import RootedStore
from jaxnet.host.flow.cancellation import Cancellation
from jaxnet.host.serialization import blob_protos, value_of
from jaxnet.host.statistics import GLOBAL_REGISTRY
from jaxnet.host.tensor import Tensor
from jaxnet.ops.registry import OPERATORS
from jaxnet.proto import caffe2_pb2
from jaxnet.proto.reading import parse_binary
from jaxnet.workspace.messages import message_of
from jaxnet.workspace.plan_runner import run_plan


def device_of(option: caffe2_pb2.DeviceOption | None) -> Any:
    return None if option is None else devices.accelerator(devices.accelerator_index(option))


class Blob:
    """A name in a workspace."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name

    def __repr__(self) -> str:
        return f"<Blob '{self._name}'>"

    def feed(self, arg: Any, device_option: caffe2_pb2.DeviceOption | None = None) -> bool:
        self._store.feed(self._name, arg, device_of(device_option))
        return True

    def fetch(self) -> Any:
        return self._store.fetch(self._name)

    def is_tensor(self) -> bool:
        return isinstance(to_host(self._store.get(self._name)), np.ndarray)

    def tensor(self) -> Tensor:
        return Tensor(self._store, self._name)

    as_tensor = tensor

    def serialize(self, name: object) -> bytes:
        return next(blob_protos(text_of(name), self.fetch())).SerializeToString()

    def deserialize(self, content: bytes) -> None:
        proto = parse_binary(caffe2_pb2.BlobProto, content, f"the data for blob '{self._name}'")
        self._store.put(self._name, value_of([proto]))


class _Blobs(Mapping[Any, Blob]):
    def __init__(self, store: Store) -> None:
        self._store = store

    def __getitem__(self, name: object) -> Blob:
        if not self._store.has(text_of(name)):
            raise KeyError(name)
        return Blob(self._store, text_of(name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._store.names())

    def __len__(self) -> int:
        return len(self._store.names())


class CreatedNet:
    """A net as it was at `create_net`, bound to a workspace."""

    def __init__(self, net: caffe2_pb2.NetDef, store: Store) -> None:
        self.runner = Runner(net)
        self._run = self.runner.on(store)
        self._may_wait = any(op.type not in OPERATORS and not op.is_gradient_op for op in net.op)
        self._cancellation = Cancellation()
        # AtomicIter is compiled, so the statistic that it keeps in Caffe2 is counted here.
        counters = [op.output[0] for op in net.op if op.type == "AtomicIter" and op.output]
        self._statistics = Counter(f"atomic_iter/stats/{c}/num_iter".encode() for c in counters)

    def run(self) -> None:
        if self._may_wait:
            if self._cancellation.cancelled:
                self._cancellation = Cancellation()
            with self._cancellation:
                self._run()
        else:
            self._run()
        if self._statistics:
            GLOBAL_REGISTRY.add(self._statistics)

    def cancel(self) -> None:
        """From another thread: closes the queues that a run waits on, and makes it raise."""
        self._cancellation.cancel()


class _Current:
    def __get__(self, instance: object, owner: type) -> Workspace:
        return selection.workspace


class Workspace:
    """Named blobs and created nets. The blobs of `parent` are visible, and are written there.

    `device` is the JAX device for nets that name none; by default it is JAX's own default.
    """

    current = _Current()

    def __init__(
        self, parent: Workspace | None = None, *, device: jax.Device | None = None
    ) -> None:
        self.store: Store = RootedStore(None if parent is None else parent.store)
        self.nets: dict[str, CreatedNet] = {}
        if device is not None:
            self.store.device = device

    @classmethod
    def around(cls, store: Store) -> Workspace:
        workspace = cls()
        workspace.store = store
        return workspace

    def __repr__(self) -> str:
        return f"<Workspace of {len(self.blobs)} blobs and {len(self.nets)} nets>"

    @property
    def blobs(self) -> Mapping[Any, Blob]:
        return _Blobs(self.store)

    def has_blob(self, name: object) -> bool:
        return self.store.has(text_of(name))

    def create_blob(self, name: object) -> Blob:
        self.store.create(text_of(name))
        return Blob(self.store, text_of(name))

    def feed_blob(
        self, name: object, arr: Any, device_option: caffe2_pb2.DeviceOption | None = None
    ) -> bool:
        return Blob(self.store, text_of(name)).feed(arr, device_option)

    def fetch_blob(self, name: object) -> Any:
        return self.store.fetch(text_of(name))

    def remove_blob(self, blob: object) -> None:
        self.store.remove(text_of(blob))

    def create_net(self, net: Any, overwrite: bool = False) -> CreatedNet:
        """Checks a net's operators and inputs, and keeps it under its name."""
        proto = message_of(caffe2_pb2.NetDef, net)
        if proto.name in self.nets and not overwrite:
            raise RunError(f"net '{proto.name}' was already created", fix="pass overwrite=True")
        created = CreatedNet(proto, self.store)
        created.runner.check_inputs(self.store)
        for name in created.runner.outputs:
            self.store.create(name)
        self.nets[proto.name] = created
        return created

    def run(self, obj: Any) -> None:
        """Runs an operator, a net, an execution step or a plan, once."""
        proto = obj.Proto() if hasattr(obj, "Proto") else obj
        if isinstance(proto, caffe2_pb2.ExecutionStep):
            proto = Plan(obj).Proto()
        elif isinstance(proto, caffe2_pb2.OperatorDef):
            proto = caffe2_pb2.NetDef(op=[proto])
        if isinstance(proto, caffe2_pb2.PlanDef):
            run_plan(self, proto)
        else:
            runner = Runner(message_of(caffe2_pb2.NetDef, proto))
            runner.check_inputs(self.store)
            runner.run(self.store)


class Selection:
    """The process's workspaces by name, and the one that the module's functions use."""

    def __init__(self) -> None:
        self.name = "default"
        self.workspace = Workspace()
        self.by_name = {self.name: self.workspace}


selection = Selection()
