"""Putting a model together: names, tags, sharing, and mistakes."""

import inspect

import numpy as np
import pytest

from jaxnet import core, schema, workspace
from jaxnet.errors import BuildError, RunError
from jaxnet.layers import ModelLayer, ParameterSharing, Tags, optimizer, regularizer
from jaxnet.layers import layer_model_instantiator as nets


def pair(label, logit):
    return schema.Struct(("label", label), ("logit", logit))


MISTAKES = {
    "list_into_fc": (lambda m, x: m.FC(x.ids, 2), "SparseLookup"),
    "struct_into_fc": (lambda m, x: m.FC(x, 2), "one dense field"),
    "blob_into_fc": (lambda m, x: m.FC(x.a(), 2), "takes a record"),
    "no_width": (lambda m, x: m.FC(x.scalar, 2), "size of its input"),
    "no_outputs": (lambda m, x: m.FC(x.a, 0), "positive integer"),
    "misspelt_argument": (lambda m, x: m.FC(x.a, 2, weight_optm=None), "weight_optim"),
    "bad_initializer": (lambda m, x: m.FC(x.a, 2, weight_init="zeros"), "initializer"),
    "bad_fill": (lambda m, x: m.FC(x.a, 2, ("GaussianFill", {"sdt": 1.0})), "sdt"),
    "floats_as_ids": (lambda m, x: m.SparseLookup(x.a, [2], "Sum"), "list of ids"),
    "no_limit": (lambda m, x: m.SparseLookup(x.free, [2], "Sum"), "categorical_limit"),
    "no_reducer": (lambda m, x: m.SparseLookup(x.ids, [2], "Avg"), "Mean"),
    "concat_ranks": (lambda m, x: m.Concat(schema.Tuple(x.a, x.grid)), "agree"),
    "add_widths": (lambda m, x: m.Add([x.a, x.b]), "batch"),
    "operator_argument": (lambda m, x: m.Softmax(x.a, axsi=1), "axsi"),
    "reshape": (lambda m, x: m.Reshape(x.a, 2, shape=[0, 7]), "Reshape"),
    "wide_logit": (lambda m, x: m.BatchLRLoss(pair(x.scalar, x.a)), "one shape"),
    "wide_logit_column": (lambda m, x: m.BatchLRLoss(pair(x.column, x.a)), "batch"),
    "no_label": (lambda m, x: m.BatchLRLoss(schema.Tuple(x.a)), "label, logit"),
}


@pytest.fixture
def model_and_inputs(make):
    free = schema.List(np.int64)
    return make.model(
        a=(3,), b=(4,), grid=(2, 2), scalar=(), column=(1,), ids=make.id_list(), free=free
    )


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_fails_at_its_line(model_and_inputs, case):
    model, x = model_and_inputs
    add, words = MISTAKES[case]
    with pytest.raises(BuildError, match=words) as failure:
        add(model, x)
    assert f"test_building.py:{add.__code__.co_firstlineno}" in failure.value.where
    assert model.layers == model.params == []


def test_a_failed_layer_frees_its_name(model_and_inputs):
    model, x = model_and_inputs
    with pytest.raises(BuildError):
        model.FC(x.ids, 2)
    assert model.FC(x.a, 2)() == "fc/output"


def test_a_custom_layer_is_traced(model_and_inputs):
    class Projection(ModelLayer):
        def __init__(self, model, record, writes=True):
            super().__init__(model, "projection", record)
            self.w, self.writes = self.create_param("w", [4, 2], ("XavierFill", {})), writes
            self.output_schema = self.new_output([2])

        def add_ops(self, net):
            net.MatMul([self.input_record(), self.w], self.output_schema() if self.writes else "y")

    model, x = model_and_inputs
    with pytest.raises(BuildError, match="Projection does not fit"):
        model.Projection(x.a)
    with pytest.raises(BuildError, match="never writes"):
        model.Projection(x.b, writes=False)
    assert model.Projection(x.b).field_type().shape == (2,)


def test_a_fixed_batch_size_is_no_mistake(make):
    model, x = make.model(a=(3,))
    output = model.Reshape(x.a, 2, shape=[4, 3, 1])
    assert make.forward(model, output[0], np.ones((4, 3), np.float32)).shape == (4, 3, 1)


def test_operators_infer_their_types(model_and_inputs):
    model, x = model_and_inputs
    top = model.TopK(model.Relu(x.b), ["values", "indices"], k=2)
    assert top.field_types() == [np.dtype((np.float32, (2,))), np.dtype((np.int32, (2,)))]


def test_rows_that_depend_on_values_keep_their_type(model_and_inputs):
    model, x = model_and_inputs
    assert model.LengthsTile([x.a, x.ids.lengths]).field_type() == x.a.field_type()


def test_a_run_names_the_line_that_added_the_layer(make):
    model, x = make.model(ids=make.id_list(3))
    bag, line = model.SparseLookup(x.ids, [2], "Sum"), inspect.currentframe().f_lineno
    with pytest.raises(RunError, match=rf"test_building\.py:{line}\b"):
        make.forward(model, bag, np.int32([1]), [3])


def test_tags_choose_the_nets(make):
    model, x = make.model(a=(3,))
    with Tags(Tags.TRAIN_ONLY):
        model.Exp(x.a)
    with Tags(Tags.EXCLUDE_FROM_PREDICTION):
        model.Log(x.a)
    model.output_schema = model.Relu(x.a, tags="head")
    made = [
        nets.generate_training_nets_forward_only(model)[1],
        nets.generate_eval_net(model),
        nets.generate_predict_net(model),
        nets.generate_eval_net(model, include_tags=["head"]),
    ]
    kinds = [[op.type for op in net.Proto().op] for net in made]
    assert kinds == [["Exp", "Log", "Relu"], ["Log", "Relu"], ["Relu"], ["Relu"]]


def test_a_sum_of_losses_stays_out_of_prediction(make):
    model = make.ranker()
    model.loss = model.Scale(model.Add([model.loss, model.loss]), scale=0.5)
    assert nets.generate_predict_net(model).Proto().op[-1].type == "FC"
    assert nets.generate_eval_net(model).Proto().op[-1].type == "Scale"


def test_a_shared_table_takes_one_step_on_both_gradients(make):
    model, x = make.model(seen=make.id_list(3), shown=make.id_list(3))
    model.default_optimizer = optimizer.SgdOptimizer(1.0)
    with ParameterSharing({"shown": "seen"}):
        bags = [model.SparseLookup(x[n], 1, "Sum", np.zeros((3, 1)), name=n) for n in x.fields]
    model.loss, model.output_schema = model.SumElements(model.Add(bags)), schema.Struct()
    schema.FeedRecord(x, [np.int32([2]), np.int64([0, 1]), np.int32([1]), np.int64([1])])
    for net in nets.generate_training_nets(model):
        workspace.RunNetOnce(net)
    assert workspace.FetchBlob("seen/w").tolist() == [[-1], [-2], [0]]
    assert model.get_parameter_blobs() == ["seen/w", "seen/scale_bias"]


def test_circular_sharing_is_refused(make):
    model, x = make.model(a=(3,))
    with ParameterSharing({"p": "q", "q": "p"}), pytest.raises(BuildError, match="circle"):
        model.FC(x.a, 1, name="p")


def test_building_twice_gives_the_same_nets(make):
    def regularized():
        model = make.ranker(normalize=True)
        extra = model.FC(model.output_schema.logit, 1, weight_reg=regularizer.L2Norm(0.1))
        model.add_loss(model.AveragedLoss(extra))
        return model

    def operators(model):
        return [list(net.Proto().op) for net in nets.generate_training_nets(model)]

    model = regularized()
    first = operators(model)
    with core.NameScope("elsewhere"):
        assert operators(model) == first
    assert operators(regularized()) == first
    assert len(model.default_optimizer.get_auxiliary_parameters().local) == 6
    kinds = [op.type for op in first[1]]
    assert (kinds.count("AtomicIter"), kinds.count("LearningRate")) == (1, 2)


def test_a_parameter_needs_an_optimizer(make):
    model, x = make.model(a=(3,))
    model.output_schema = model.loss = model.AveragedLoss(model.FC(x.a, 1))
    with pytest.raises(BuildError, match=r"(?s)'fc/w' has no optimizer.*test_building\.py"):
        nets.generate_training_nets(model)


def test_completion_help_and_reprs(make):
    model = make.ranker()
    assert {"FC", "SparseLookup", "Relu", "add_loss"} <= set(dir(model))
    assert list(inspect.signature(model.FC).parameters)[:2] == ["input_record", "output_dims"]
    with pytest.raises(AttributeError, match="Did you mean SparseLookup"):
        _ = model.SparseLookUp
    assert repr(model) == "<LayerModelHelper 'ranker': 5 layers, 56 parameters>"
    assert repr(model.layers[0]) == "<SparseLookup 'sparse_lookup': list of int64 -> float32[4]>"
