"""A base class for tests of layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxnet import core, schema, workspace
from jaxnet.layers import layer_model_instantiator
from jaxnet.layers.layer_model_helper import LayerModelHelper
from jaxnet.layers.tags import InstantiationContext
from jaxnet.test_util import TestCase

__all__ = ["LayersTestCase", "OpSpec"]


class OpSpec(NamedTuple):
    """What an operator must look like. None, for a list or for a blob in it, matches anything."""

    type: str
    input: Sequence[Any] | None
    output: Sequence[Any] | None
    arg: Mapping[str, Any] | None = None


class LayersTestCase(TestCase):
    """Each test gets an empty workspace and `self.model`, with 32 `float_features` as input.

    The `get_*` methods build nets from all of the model's layers, whatever their tags.
    """

    def setUp(self) -> None:
        super().setUp()
        self.setup_example()

    def setup_example(self) -> None:
        """Hypothesis calls this before each example."""
        workspace.ResetWorkspace()
        self.reset_model()

    def reset_model(
        self, input_feature_schema: Any = None, trainer_extra_schema: Any = None
    ) -> None:
        if input_feature_schema is None:
            floats = schema.Scalar((np.float32, (32,)))
            input_feature_schema = schema.Struct(("float_features", floats))
        self.model = LayerModelHelper("test_model", input_feature_schema, trainer_extra_schema)

    def new_record(self, schema_obj: Any) -> Any:
        return schema.NewRecord(self.model.net, schema_obj)

    def get_training_nets(self, add_constants: bool = False) -> tuple[core.Net, core.Net]:
        """The init net and the forward pass of training."""
        name = "train_init_net"
        init_net = self.model.create_init_net(name) if add_constants else core.Net(name)
        return init_net, self._net("train_net", InstantiationContext.TRAINING, init_net)

    def get_eval_net(self) -> core.Net:
        return self._net("eval_net", InstantiationContext.EVAL)

    def get_predict_net(self) -> core.Net:
        return self._net("predict_net", InstantiationContext.PREDICTION)

    def _net(self, name: str, context: str, init_net: core.Net | None = None) -> core.Net:
        net = core.Net(name)
        for layer in self.model.layers:
            layer.add_operators(net, init_net, context)
        return net

    def run_train_net(self) -> None:
        """Initializes the model, and takes one step on `self.model.loss`."""
        self._run(layer_model_instantiator.generate_training_nets, 1)

    def run_train_net_forward_only(self, num_iter: int = 1) -> None:
        self._run(layer_model_instantiator.generate_training_nets_forward_only, num_iter)

    def _run(self, generate: Any, times: int) -> None:
        self.model.output_schema = schema.Struct()
        init_net, net = generate(self.model)
        workspace.RunNetOnce(init_net)
        for _ in range(times):
            workspace.RunNetOnce(net)

    def assertBlobsEqual(self, spec_blobs: Sequence[Any] | None, op_blobs: Sequence[Any]) -> None:
        if spec_blobs is not None:
            self.assertEqual(len(spec_blobs), len(op_blobs), f"{spec_blobs} != {op_blobs}")
            for wanted, found in zip(spec_blobs, op_blobs):
                if wanted is not None:
                    self.assertEqual(wanted, found)

    def assertArgsEqual(self, spec_args: Mapping[str, Any], op_args: Sequence[Any]) -> None:
        wanted = {name: core.MakeArgument(name, value) for name, value in spec_args.items()}
        self.assertEqual(_values(wanted.values()), _values(op_args))

    def assertNetContainOps(self, net: core.Net, op_specs: Sequence[OpSpec]) -> Any:
        """Checks that the net has exactly these operators, in this order, and returns them."""
        ops = net.Proto().op
        self.assertEqual([spec.type for spec in op_specs], [op.type for op in ops])
        for spec, op in zip(op_specs, ops):
            self.assertBlobsEqual(spec.input, op.input)
            self.assertBlobsEqual(spec.output, op.output)
            if spec.arg is not None:
                self.assertArgsEqual(spec.arg, op.arg)
        return ops


def _values(arguments: Any) -> dict[str, list[Any]]:
    """Arguments by value, so that 2 matches 2.0."""
    return {
        argument.name: [value for field, value in argument.ListFields() if field.name != "name"]
        for argument in arguments
    }
