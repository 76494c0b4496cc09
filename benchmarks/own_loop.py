"""A step of `fit` beside a step of the caller's own `jax.jit` loop, with its state donated.

    python benchmarks/own_loop.py [--rows N] [--ids N] [--model NAME]

Both take the same batches, and shuffle and pack them as they go. Each is timed over two numbers of
epochs, and the difference leaves out reading and compiling. It fails above a ratio of 1.1.
"""

from __future__ import annotations

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import jax

import jaxnet

FEW, MANY, REPEATS, MOST_RATIO = 1, 6, 5, 1.1


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--ids", type=int, default=20_000, help="users, and as many items")
    parser.add_argument("--model")
    args = parser.parse_args()
    log = jaxnet.click_log(args.rows, users=args.ids, items=args.ids)
    model = jaxnet.Ranker(log, "clicked", model=args.model, progress=False)
    step = jax.jit(model.train_step, donate_argnums=0)

    def fit(epochs: int) -> None:
        model.fit(log, epochs=epochs, valid_fraction=0, progress=False)

    def own_loop(epochs: int) -> None:
        state = model.state
        for batch in model.batches(log, epochs):
            state, _ = step(state, batch)
        model.check(state)

    def seconds(run: Callable[[int], None], epochs: int) -> float:
        start = time.perf_counter()
        run(epochs)
        return time.perf_counter() - start

    steps = (MANY - FEW) * -(-args.rows // model.settings.batch_size)
    times: dict[Callable[[int], None], list[float]] = {fit: [], own_loop: []}
    for _ in range(1 + REPEATS):
        for run, found in times.items():
            found.append((seconds(run, MANY) - seconds(run, FEW)) / steps)
    in_fit, in_loop = (1e3 * statistics.median(found[1:]) for found in times.values())
    print(f"{model}, batches of {model.settings.batch_size}")
    print(f"fit {in_fit:.3f} ms a step, own loop {in_loop:.3f} ms: ratio {in_loop / in_fit:.2f}")
    sys.exit(in_loop > MOST_RATIO * in_fit)


if __name__ == "__main__":
    main()
