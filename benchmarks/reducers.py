"""Checks that every reducer's cost follows the number of ids, and not the longest list.

Each is timed with its gradient on three batches: even lists, ten times the ids, and as many ids
as that with half of them in one list. Exits with 1 if a ratio is over its limit.
"""

import argparse
import functools
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

from jaxnet import ops

GROWTH_LIMIT, SKEW_LIMIT = 15, 3
ROWS = 100_000

# Each reducer's inputs. It is differentiated along "rows"; a table's gradient is not dense in nets.
REDUCERS = {
    "sparse_lengths_sum": "table ids lengths",
    "sparse_lengths_mean": "table ids lengths",
    "sparse_lengths_max": "table ids lengths",
    "sparse_lengths_weighted_sum": "table weights ids lengths",
    "sparse_lengths_positional_weighted_sum": "table weights ids lengths",
    "sparse_lengths_sum_fused_8bit_rowwise": "bytes ids lengths",
    "sparse_lengths_sum_fused_4bit_rowwise": "nibbles ids lengths",
    "lengths_sum": "rows lengths",
    "lengths_mean": "rows lengths",
    "lengths_max": "rows lengths",
    "lengths_softmax": "rows lengths",
    "lengths_weighted_sum": "rows weights lengths",
    **{
        f"sorted_segment_range_{kind}": "rows sorted"
        for kind in ("sum", "mean", "max", "log_sum_exp", "log_mean_exp")
    },
}
for order in ("sorted", "unsorted"):
    for kind, weights in (("sum", ""), ("mean", ""), ("weighted_sum", "weights")):
        REDUCERS[f"{order}_segment_{kind}"] = f"rows {weights} {order}"
        REDUCERS[f"sparse_{order}_segment_{kind}"] = f"table {weights} ids {order}"


def make_batch(lists, count, width, skewed):
    rng = np.random.default_rng(0)
    lengths = rng.multinomial(count // 2 if skewed else count, np.full(lists, 1 / lists))
    lengths[lists // 2] += count - lengths.sum()
    segments = np.repeat(np.arange(lists), lengths)
    table = rng.random((ROWS, width), np.float32)
    batch = {
        "table": table,
        "bytes": ops.float_to_fused_8bit_rowwise_quantized(table),
        "nibbles": ops.float_to_fused_4bit_rowwise_quantized(table),
        "rows": rng.random((count, width), np.float32),
        "weights": rng.random(count, np.float32),
        "ids": rng.integers(ROWS, size=count),
        "lengths": lengths,
        "sorted": segments,
        "unsorted": rng.permutation(segments),
    }
    return jax.tree.map(jnp.asarray, batch)


def program(name, lists):
    reducer, names = getattr(ops, name), REDUCERS[name].split()
    if "segment" in name:
        reducer = functools.partial(reducer, num_segments=lists)

    @jax.jit
    def run(batch):
        first, *rest = (batch[name] for name in names)
        if names[0] != "rows":
            return reducer(first, *rest)
        result, pull = jax.vjp(lambda rows: reducer(rows, *rest), first)
        return result, pull(result)

    return run


def least_times(run, batches, clock, repeats):
    """The batches take turns, so that a slow spell of the machine falls on all alike."""
    best = [np.inf] * len(batches)
    for _ in range(1 + repeats):
        for at, batch in enumerate(batches):
            start = clock()
            jax.block_until_ready(run(batch))
            best[at] = min(best[at], clock() - start)
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="reducers to time (default: all)")
    parser.add_argument("--lists", type=int, default=2048)
    parser.add_argument("--ids", type=int, default=20_000, help="ids in the smaller batch")
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--cpu-time", action="store_true", help="for a machine that is busy")
    args = parser.parse_args()
    shapes = [(args.ids, False), (10 * args.ids, False), (10 * args.ids, True)]
    batches = [make_batch(args.lists, count, args.width, skewed) for count, skewed in shapes]
    clock = time.process_time if args.cpu_time else time.perf_counter

    print(f"{'reducer':40} {'ns per id':>9} {'10x ids':>8} {'skewed':>7}")
    failed = False
    for name in args.names or REDUCERS:
        small, large, skewed = least_times(program(name, args.lists), batches, clock, args.repeats)
        over = large > GROWTH_LIMIT * small or skewed > SKEW_LIMIT * large
        failed |= over
        figures = f"{large / args.ids * 1e8:9.0f} {large / small:7.1f}x {skewed / large:6.2f}x"
        print(f"{name:40} {figures}{'  over the limit' * over}", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
