"""The peak memory of each process of a run, from creating the tables to saving them.

    python benchmarks/sharded_memory.py [--buckets N] [--width N] [--processes 1 2 4]

The run has one large hashed table, saves checkpoints and a model, and then goes on from that model.
A run with a tiny table gives the memory that is not the table's. The rest should fall with the
number of processes.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

import jaxnet


def peak_mib(folder: str, flags: str, processes: int) -> float:
    """Of the process that takes the most."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    command = f"-m jaxnet train log.parquet --epochs 1 --batch-size 512 --quiet {flags}"
    command += f" --shard all --checkpoint-every 10 --processes {processes}"
    own = [f" --coordinator {address} --process-id {at}" for at in range(processes)]
    started = [
        subprocess.Popen([sys.executable, *(command + end).split()], cwd=folder)
        for end in (own if processes > 1 else [""])
    ]
    endings = [os.wait4(process.pid, 0) for process in started]
    if any(status for _, status, _ in endings):
        sys.exit(f"training failed in {processes} processes")
    return max(usage.ru_maxrss for _, _, usage in endings) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--buckets", type=int, default=4_000_000)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--processes", type=int, nargs="+", default=[1, 2, 4])
    args = parser.parse_args()
    table = args.buckets * args.width * 4 / 2**20
    model = f"--label clicked --embedding-dim {args.width} --hash user="
    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(jaxnet.click_log(10_000), Path(folder, "log.parquet"))
        print(f"The table takes {table:,.0f} MiB.")
        for processes in args.processes:
            rest = peak_mib(folder, f"{model}1000", processes)
            new = peak_mib(folder, f"{model}{args.buckets}", processes)
            further = peak_mib(folder, "--init-from model --out further", processes)
            copies = (max(new, further) - rest) / (table / processes)
            print(
                f"{processes} processes: {rest:,.0f} MiB with a tiny table, {new:,.0f} with the "
                f"large one, {further:,.0f} going on from it: {copies:.1f} times a process's shard",
                flush=True,
            )


if __name__ == "__main__":
    main()
