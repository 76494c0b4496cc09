"""Padding never changes a result or a gradient, for any operator that declares it."""

import collections
import zlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxnet import core, ops
from jaxnet.engine import steps, tracer
from jaxnet.engine.pure import PureNet
from jaxnet.errors import OperatorError
from jaxnet.ops import Padded
from jaxnet.ops.padding import masked, with_rows_of
from jaxnet.ops.registry import OPERATORS
from tests.ops.padding import dense_cases, ragged_cases
from tests.ops.padding.cases import Draw

CASES = collections.defaultdict(list)
for case in ragged_cases.CASES + dense_cases.CASES:
    CASES[case.operator].append(case)

RANKING_PATH = """Gather SparseLengthsMean SparseLengthsWeightedSum LengthsWeightedSum
    LengthsSoftmax LengthsBroadcast RowWiseSparseAdagrad PairWiseLoss FC AveragedLoss SpatialBN"""


def is_float(x):
    return jnp.issubdtype(x.dtype, jnp.floating)


def poisoned(rows, rng):
    """`rows`, followed by a random number of rows of NaN, wild ids or true."""
    shape = (rng.integers(1, 6), *rows.shape[1:])
    if is_float(rows):
        spare = rng.choice([np.nan, np.nan, np.inf, -np.inf], shape)
    elif rows.dtype == bool:
        spare = np.ones(shape)
    else:
        spare = rng.choice([np.iinfo(rows.dtype).max, np.iinfo(rows.dtype).min, -1, 1], shape)
    return Padded(np.concatenate([rows, spare.astype(rows.dtype)]), np.int32(len(rows)))


def cotangent_for(output):
    waves = jnp.cos(jnp.arange(np.prod(output.shape, dtype=int))).reshape(output.shape)
    return with_rows_of(output, masked(with_rows_of(output, waves.astype(output.dtype)), np.nan))


class Trial:
    """One case as a net with its gradient, on one batch."""

    def __init__(self, case, draw):
        self.exact = {f"x{at}": x.drawn(draw) for at, x in enumerate(case.inputs)}
        self.paddable = [n for n, x in zip(self.exact, case.inputs) if x.kind != "fixed"]
        outputs = [f"y{at}" for at in range(case.outputs)]
        self.op = core.CreateOperator(case.operator, list(self.exact), outputs, **case.arguments)
        step, inputs = steps.bind(self.op), list(self.exact.values())
        self.constants = {name: self.exact[name] for name in step.blobs(step.definition.static)}
        sizes = {name: tracer.compute_size(step, name, inputs) for name in tracer.open_sizes(step)}
        self.sizes = {(at, name): size for at in (0, 1) for name, size in sizes.items()}
        self.has_gradient = any(is_float(inputs[at]) for at in step.differentiable())

    def _run(self, operators, blobs):
        net = core.Net("trial")
        net.Proto().op.extend(operators)
        wanted = [blob for op in operators for blob in op.output]
        return PureNet(net, wanted)(blobs | self.constants, sizes=self.sizes)

    def results(self, blobs):
        outputs, verdict = self._run([self.op], blobs)
        floats = {f"{name}_grad": y for name, y in outputs.items() if is_float(y)}
        if self.has_gradient and floats:
            names = [f"{y}_grad" if f"{y}_grad" in floats else None for y in self.op.output]
            backward, _ = core.GradientRegistry.GetGradientForOp(self.op, names)
            fed = {name: cotangent_for(y) for name, y in floats.items()}
            outputs |= self._run([self.op, *backward], blobs | fed)[0]
        return outputs, verdict

    def fetched(self, blobs):
        outputs, verdict = jax.jit(self.results)(blobs)
        ops.raise_if_failed(verdict)
        return {n: y.exact() if isinstance(y, Padded) else np.array(y) for n, y in outputs.items()}


def agrees_when_padded(case, seed, lists=5, mixed=False):
    """Compares padded with exact inputs. False if the operator asks for exact ones."""
    draw = Draw(seed + zlib.crc32(case.operator.encode()), lists)
    with jax.enable_x64(True):
        trial = Trial(case, draw)
        chosen = draw.rng.permutation(trial.paddable)[int(mixed) :].tolist()
        padded = trial.exact | {name: poisoned(trial.exact[name], draw.rng) for name in chosen}
        try:
            expected = trial.fetched(trial.exact)
        except OperatorError as error:
            if lists or error.__cause__:  # a cause is a fault inside JAX, not a refusal
                raise
            return False  # the case has no empty form
        try:
            actual = trial.fetched(padded)
        except OperatorError as error:
            if "needs it static" not in str(error):
                raise
            return False
    for name, value in expected.items():
        if lists or value.size:
            assert (actual[name].shape, actual[name].dtype) == (value.shape, value.dtype), name
        np.testing.assert_allclose(
            actual[name].ravel(), value.ravel(), rtol=2e-5, atol=2e-6, err_msg=f"{name} of {case}"
        )
    return True


def test_every_operator_that_declares_padding_has_a_case():
    module = lambda op: getattr(op.function, "func", op.function).__module__  # noqa: E731
    built_in = [op for op in OPERATORS.values() if module(op).startswith("jaxnet.")]
    covered = {OPERATORS[name].function for name in (*CASES, "EnforceFinite")}
    assert [op.name for op in built_in if op.padding and op.function not in covered] == []


def test_enforce_finite_which_has_no_result_passes_over_padding():
    check, buffer = jax.jit(ops.checked(ops.enforce_finite)), np.float32([1, np.nan])
    assert [bool(check(Padded(buffer, np.int32(n)))[1][0]) for n in (1, 2)] == [False, True]


@pytest.mark.parametrize("name", RANKING_PATH.split())
def test_padding_changes_nothing_on_a_ranking_models_path(name):
    assert agrees_when_padded(CASES[name][0], seed=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
class TestEveryOperator:
    def test_all_inputs_padded(self, name):
        taken = [agrees_when_padded(case, seed=1) for case in CASES[name]]
        assert any(taken), "no case reaches the operator with padding"

    def test_empty_batch(self, name):
        for case in CASES[name]:
            agrees_when_padded(case, seed=2, lists=0)

    def test_some_inputs_padded(self, name):
        for case in CASES[name]:
            if sum(x.kind != "fixed" for x in case.inputs) > 1:
                agrees_when_padded(case, seed=3, mixed=True)
