import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from jaxnet import core, engine, ops
from jaxnet.engine.compiling import Cache
from jaxnet.engine.intake import shared_capacities
from jaxnet.errors import OperatorError, RunError
from jaxnet.ops.random_bits import unit_uniform


@ops.operator("TestReverse")
def reverse(x):
    return x[::-1]


def test_the_ladder_never_doubles_a_batch_of_over_1000_ids():
    assert all(n <= ops.capacity_for(n) <= 2 * n for n in range(1001, 70_000))
    assert ops.capacity_for(0) == 64


def test_a_short_feature_is_not_padded_to_a_long_one():
    assert shared_capacities([256, 5000, 3000]) == [256, 8192, 8192]


def test_an_operator_that_declares_nothing_gets_exact_rows(run):
    net = core.Net("undeclared")
    net.LengthsSum([net.Scale("x", "twice", scale=2.0), "lengths"], "sums")
    net.TestReverse("twice", "reversed")
    store = run(net, x=np.float32([1, 2, 3]), lengths=np.int32([2, 1]))
    assert store.fetch("reversed").tolist() == [6, 4, 2]
    assert store.fetch("sums").tolist() == [6, 6]


def test_it_also_does_after_a_size_that_depends_on_values(run):
    net = core.Net("split")
    net.TestReverse(net.Partition("keys", ["even", "odd"])[1], "out")
    assert run(net, keys=np.array([1, 2, 3, 5])).fetch("out").tolist() == [5, 3, 1]


def test_a_shape_computed_from_shapes_stays_in_one_program(run):
    net = core.Net("fold")
    net.Reshape(["x", net.Shape(net.Transpose("y", "yt"), "shape")], ["out", "old"])
    before = engine.compilations()
    store = run(net, x=np.arange(600.0), y=np.zeros((20, 30)))
    assert store.fetch("out").shape == (30, 20)
    assert engine.compilations() == before + 1


def test_a_fed_shape_is_never_stale(run):
    net = core.Net("keyed")
    net.Reshape(["x", "shape"], ["out", "old"])
    for shape in ([2, 3], [3, 2]):
        assert run(net, x=np.arange(6.0), shape=np.array(shape)).fetch("out").shape == tuple(shape)


def test_a_created_net_pads_a_length_that_keeps_changing():
    net = core.Net("varying")
    net.Scale("x", "y", scale=3.0)
    runner, store, before = engine.Runner(net.Proto()), engine.Store(), engine.compilations()
    for size in range(2, 40):
        store.feed("x", np.arange(size, dtype=np.float32))
        runner.run(store)
        assert store.fetch("y").tolist() == list(range(0, 3 * size, 3))
    assert engine.compilations() - before == 3


def test_strings_pass_through_operators_that_only_move_them(run):
    net = core.Net("strings")
    net.Gather(["words", "ids"], "out")
    store = run(net, words=np.array(["a", "", "c"]), ids=np.array([2, 1, 2]))
    assert store.fetch("out").tolist() == [b"c", b"", b"c"]
    net.Relu("out", "wrong")
    with pytest.raises(OperatorError, match="'out' holds strings"):
        run(net, store)


def test_a_seeded_operator_repeats_itself_only_in_a_new_net():
    net = core.Net("random")
    net.UniformFill([], "x", shape=[4], random_seed=3)
    store, draws = engine.Store(), []
    for runner in (first := engine.Runner(net.Proto()), first, engine.Runner(net.Proto())):
        runner.run(store)
        draws.append(store.fetch("x").tolist())
    assert draws[0] == draws[2] != draws[1]


def test_redefining_an_operator_outdates_its_programs(run):
    for factor in (2, 3):
        ops.operator("TestScale")(lambda x, factor=factor: jnp.multiply(x, factor))
        net = core.Net("redefined")
        net.TestScale("x", "y")
        assert run(net, x=np.float32(1)).fetch("y") == factor


def test_a_feed_is_a_copy_and_so_is_a_fetch():
    store, x = engine.Store(), np.zeros(3)
    store.feed("x", x)
    x += 1
    store.fetch("x")[:] = 2
    assert store.fetch("x").tolist() == [0, 0, 0]


def test_errors_say_what_arrived(run):
    net = core.Net("wrong")
    net.FC(["x", "w", "b"], "y")
    with pytest.raises(RunError, match=r"FC: there is no blob 'b'"):
        run(net, x=np.ones((2, 3)), w=np.ones((4, 5)))
    with pytest.raises(OperatorError, match=r"FC: (.|\n)*added at test_programs.py"):
        run(net, x=np.ones((2, 3)), w=np.ones((4, 5)), b=np.ones(4))
    net.Proto().op[0].arg.add(name="axes", i=1)
    with pytest.raises(OperatorError, match=r"no argument 'axes'(.|\n)*did you mean axis"):
        run(net)


def test_shapes_are_inferred_without_running():
    net = core.Net("infer")
    net.Reshape([net.FC(["x", "w", "b"], "y"), net.Shape("z", "shape")], ["out", "old"])
    net.Relu("unknown", "also_unknown")
    known = {"x": (2, 3), "w": (4, 3), "b": (4,), "z": (8, 1)}
    found = engine.infer([net.Proto()], {n: np.zeros(s, "f") for n, s in known.items()})
    assert (found["y"].shape, found["out"].shape) == ((2, 4), (8, 1))
    assert "also_unknown" not in found


def test_the_cache_drops_the_least_recently_used():
    cache = Cache(limit=10)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    cache.put("c", 3, 4)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_random_bits_are_uniform_and_unrelated_across_rows_columns_and_keys():
    draws = [np.asarray(unit_uniform(jax.random.key(seed), (2000, 50))) for seed in (0, 1)]
    assert scipy.stats.kstest(draws[0].ravel(), "uniform").pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack(draws).T) - np.eye(100)).max() < 0.1
    assert abs(np.corrcoef(draws[0][1:].ravel(), draws[0][:-1].ravel())[0, 1]) < 0.01
