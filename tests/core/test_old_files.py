import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

from jaxnet import compat, core, workspace
from jaxnet.errors import DataError, JaxnetError
from jaxnet.host import minidb
from jaxnet.predictor import predictor_exporter
from jaxnet.proto import caffe2_pb2

FILES = Path(__file__).parent / "old_files"
CAFFE2_PYTHON = os.environ.get("CAFFE2_PYTHON")


def exchange(action, folder):
    compat.install()
    runpy.run_path(str(FILES / "exchange.py"))[action](lambda name: str(folder / name))


def load_all(path):
    op = core.CreateOperator("Load", [], [], db=str(path), db_type="minidb", load_all=1)
    workspace.RunOperatorOnce(op)


def test_files_written_by_caffe2_give_its_predictions(capsys):
    exchange("check", FILES)
    assert "largest difference" in capsys.readouterr().out


def test_text_and_binary_nets_are_the_same():
    text, binary = (workspace.ReadNet(FILES / f"predict_net.{end}") for end in ("pbtxt", "pb"))
    assert text == binary and len(text.op) == 10


def test_our_own_files_load(tmp_path, capsys):
    exchange("write", tmp_path)
    exchange("check", tmp_path)
    assert "largest difference" in capsys.readouterr().out


@pytest.mark.skipif(not CAFFE2_PYTHON, reason="set CAFFE2_PYTHON to a Python that has Caffe2")
def test_caffe2_loads_our_files(tmp_path):
    exchange("write", tmp_path)
    command = [CAFFE2_PYTHON, FILES / "exchange.py", "check", tmp_path]
    assert "largest difference" in subprocess.check_output(command, text=True)


def damaged(data, random):
    at, kind = random.integers(len(data)), random.integers(5)
    if kind == 0:
        return data[:at]
    noise = [random.bytes(1), random.bytes(8), b"\xff\xff\xff\x7f", b""][kind - 1]
    return data[:at] + noise + data[at + (len(noise) or random.integers(1, 20)) :]


READERS = {
    "blobs.minidb": load_all,
    "model.minidb": lambda path: (predictor_exporter.load_from_db(path, "minidb"), load_all(path)),
    "init_net.pb": workspace.ReadNet,
    "predict_net.pb": workspace.ReadNet,
    "predict_net.pbtxt": workspace.ReadNet,
}


@pytest.mark.parametrize("name", READERS)
def test_a_damaged_file_is_read_or_named(name, tmp_path):
    data, random, refused = (FILES / name).read_bytes(), np.random.default_rng(0), 0
    for _ in range(300):
        (tmp_path / name).write_bytes(damaged(data, random))
        try:
            READERS[name](tmp_path / name)
        except DataError as error:
            assert name in str(error)
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("name", ["model.minidb", "init_net.pb", "predict_net.pb"])
@pytest.mark.parametrize("cases", [25, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.filterwarnings("ignore:a GPU was asked for")
def test_a_damaged_model_predicts_or_gets_one_of_our_errors(name, cases, tmp_path):
    batch = {key: value for key, value in np.load(FILES / "batch.npz").items() if key != "scores"}
    paths = {other: FILES / other for other in READERS} | {name: tmp_path / name}

    def predict():
        if name == "model.minidb":
            net = predictor_exporter.prepare_prediction_net(paths[name], "minidb")
            workspace.blobs.update(batch)
            workspace.RunNet(net)
        else:
            workspace.Predictor(paths["init_net.pb"], paths["predict_net.pb"]).run(batch)

    random, refused = np.random.default_rng(cases), 0
    for _ in range(cases):
        paths[name].write_bytes(damaged((FILES / name).read_bytes(), random))
        workspace.ResetWorkspace()
        try:
            predict()
        except JaxnetError:
            refused += 1
    assert refused > cases / 5


@pytest.mark.parametrize("dims", [[2**40, 2**20], [-1], [0, 2**62, 2**62]])
def test_a_claimed_size_is_never_allocated(dims, tmp_path):
    blob = caffe2_pb2.BlobProto(type="Tensor", tensor=caffe2_pb2.TensorProto(dims=dims))
    minidb.write_records(str(tmp_path / "file"), [(b"w", blob.SerializeToString())])
    with pytest.raises(DataError, match=r"blob 'w' of .*file is damaged"):
        load_all(tmp_path / "file")


def test_a_missing_chunk_is_noticed(tmp_path):
    records = list(minidb.read_records(str(FILES / "blobs.minidb")))
    minidb.write_records(str(tmp_path / "file"), [r for r in records if r[0] != b"int32#%1"])
    with pytest.raises(DataError, match="'int32'"):
        load_all(tmp_path / "file")
