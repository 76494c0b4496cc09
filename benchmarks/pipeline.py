#!/usr/bin/env python3
"""Time a three-stage pipeline over ragged records, and check that each arrives exactly once.

    pipeline.py                     jaxnet alone; the last line is JSON
    pipeline.py --caffe2 PYTHON     beside real Caffe2, run by that Python; fails above --most

The first stage reads a dataset and the third appends to another. With `--work add` the first two
each double the ids of every list; with `pool` the second sums each list instead; with `none` they
only pass the batches on. Both engines run the same lines.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import time
from statistics import median

import numpy as np


def measure(records: int, batch: int, runs: int, work: str) -> dict[str, float]:
    from caffe2.python import core, schema, workspace
    from caffe2.python.dataset import Dataset
    from caffe2.python.net_builder import ops
    from caffe2.python.pipeline import pipe
    from caffe2.python.session import LocalSession
    from caffe2.python.task import TaskGroup

    rng = np.random.default_rng(0)
    uid = np.arange(records, dtype=np.int64)
    lengths = rng.integers(0, 11, records, dtype=np.int32)
    ids = rng.integers(0, 100_000, lengths.sum(), dtype=np.int64)
    totals = np.bincount(np.repeat(uid, lengths), 2 * ids, records).astype(np.float32)

    def double(record):
        doubled = ops.Add([record.ids.items(), record.ids.items()])
        return schema.from_blob_list(record, [record.uid(), record.ids.lengths(), doubled])

    def pool(record):
        values = ops.Cast(record.ids.items(), to=core.DataType.FLOAT)
        total = ops.LengthsSum([values, record.ids.lengths()])
        return record + schema.Struct(("total", total))

    fields = schema.Struct(("uid", np.int64), ("ids", schema.List(np.int64)))
    pooled = fields + schema.Struct(("total", np.float32))
    first, second, written, expected = {
        "none": (None, None, fields, [uid, lengths, ids]),
        "add": (double, double, fields, [uid, lengths, 4 * ids]),
        "pool": (double, pool, pooled, [uid, lengths, 2 * ids, totals]),
    }[work]
    clear = core.Net("clear")
    with core.NameScope("source"):
        source = schema.NewRecord(clear, fields)
    with core.NameScope("target"):
        target = schema.InitEmptyRecord(clear, written)
    with TaskGroup() as stages:
        read = pipe(Dataset(source).reader(batch_size=batch), processor=first)
        pipe(pipe(read, processor=second), Dataset(target).writer())

    ws = workspace.C.Workspace()
    schema.FeedRecord(source, [uid, lengths, ids], ws)
    session, seconds, cpu_seconds = LocalSession(ws), [], []
    for _ in range(1 + runs):
        session.run(clear)
        start, cpu_start = time.perf_counter(), time.process_time()
        session.run(stages)
        arrived = schema.FetchRecord(target, ws).field_blobs()
        seconds.append(time.perf_counter() - start)
        cpu_seconds.append(time.process_time() - cpu_start)
        for column, wanted in zip(arrived, expected):
            np.testing.assert_array_equal(column, wanted)
    return {
        "seconds": round(median(seconds[1:]), 4),
        "cpu_seconds": round(median(cpu_seconds[1:]), 4),
        "first_run_seconds": round(seconds[0], 4),
    }


def seconds_in_process(python: str, engine: str) -> float:
    command = [python, __file__, *sys.argv[1:], f"--engine={engine}"]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    if run.returncode:
        sys.exit(f"{run.stderr}\n{engine} failed")
    figures = json.loads(run.stdout.splitlines()[-1])
    print(f"{engine:7}{figures}", flush=True)
    return figures["seconds"]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--caffe2", metavar="PYTHON", help="a Python that has real Caffe2")
    parser.add_argument("--engine", choices=["jaxnet", "caffe2"], help="time just this one")
    parser.add_argument("--work", choices=["none", "add", "pool"], default="add")
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--batch", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=5, help="timed runs, after one to warm up")
    parser.add_argument("--rounds", type=int, default=3, help="alternations of the two engines")
    parser.add_argument("--most", type=float, default=3.0, help="the largest ratio that passes")
    args = parser.parse_args()
    if args.engine or args.caffe2 is None:
        if args.engine != "caffe2":
            import jaxnet.compat

            jaxnet.compat.install()
        print(json.dumps(measure(args.records, args.batch, args.runs, args.work)))
        return 0
    ratio = median(
        seconds_in_process(sys.executable, "jaxnet") / seconds_in_process(args.caffe2, "caffe2")
        for _ in range(args.rounds)
    )
    print(f"jaxnet takes {ratio:.2f} times as long as Caffe2")
    return int(ratio > args.most)


if __name__ == "__main__":
    sys.exit(main())
