"""Times a loaded model beside onnxruntime on its ONNX export, with the same number of threads.

    jaxnet train train.parquet --label liked --model dlrm --out model
    python benchmarks/serving.py model test.parquet

jaxnet starts from the request: a dict for one row, and an Arrow table for many. onnxruntime is
handed its input arrays ready made, so parsing is timed only for jaxnet.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq

ROUNDS = 5


def microseconds(function, requests):
    times = []
    for request in requests:
        start = time.perf_counter()
        function(request)
        times.append(time.perf_counter() - start)
    return 1e6 * np.array(times)


def in_turns(contestants):
    """Each takes several turns, so that a change in the machine's load meets them all."""
    times = {name: [] for name in contestants}
    for _ in range(ROUNDS):
        for name, (function, requests) in contestants.items():
            time.sleep(0.2)  # onnxruntime's threads spin for a while after a call
            function(requests[0])
            times[name].append(microseconds(function, requests))
    return {name: np.concatenate(parts) for name, parts in times.items()}


def inside_and_outside(model, requests):
    """Splits each request's time at the compiled call, which is made to wait for its result."""
    programs, inside = model._model.programs, []
    compiled = programs.request_scores

    def timed(*arguments):
        start = time.perf_counter()
        result = compiled(*arguments).block_until_ready()
        inside.append(1e6 * (time.perf_counter() - start))
        return result

    programs.request_scores = timed
    try:
        totals = microseconds(model.score, requests * ROUNDS)
    finally:
        programs.request_scores = compiled
    return {"jaxnet, in the compiled call": np.array(inside), "jaxnet, outside it": totals - inside}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="a model's folder")
    parser.add_argument("data", help="a Parquet file of rows to score")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rows", type=int, default=4096, help="rows in a large request")
    args = parser.parse_args()
    # XLA starts a thread for each core that the process may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])
    pa.set_cpu_count(args.threads)

    import jaxnet
    from jaxnet.export import onnx_inputs

    model = jaxnet.load(args.model)
    model.warm_up(args.rows)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = args.threads
    with tempfile.TemporaryDirectory() as folder:
        session = onnxruntime.InferenceSession(model.export(Path(folder, "m.onnx")).path, options)

    table, rng = pq.read_table(args.data, columns=model.encoder.columns()), np.random.default_rng(0)
    workloads = {
        "1 row": table.take(rng.integers(len(table), size=400)).to_pylist(),
        f"{args.rows:,} rows": [
            table.take(rng.integers(len(table), size=args.rows)) for _ in range(10)
        ],
    }
    print(f"{model.family}, {args.threads} threads, onnxruntime {onnxruntime.__version__}")
    for title, requests in workloads.items():
        feeds = [onnx_inputs(model.encoder, request) for request in requests]
        theirs = np.stack(session.run(None, feeds[0]), 1)
        np.testing.assert_allclose(np.ravel(model.score(requests[0])), theirs.ravel(), atol=1e-5)
        contestants = {
            "onnxruntime": (lambda inputs: session.run(None, inputs), feeds),
            "jaxnet": (model.score, requests),
        }
        print(f"\n{title:30}{'median':>10}{'p99':>10}  microseconds")
        for name, times in (in_turns(contestants) | inside_and_outside(model, requests)).items():
            print(f"{name:30}{np.median(times):10,.0f}{np.percentile(times, 99):10,.0f}")


if __name__ == "__main__":
    main()
