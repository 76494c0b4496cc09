"""Writes a small model in each of Caffe2's formats, or checks files written that way.

    exchange.py write FOLDER
    exchange.py check FOLDER

It runs under Caffe2 and under `jaxnet run`. The files beside it were written by the Caffe2 of
PyTorch 1.10.2.
"""

import os
import sys

import numpy as np
from caffe2.python import core, workspace
from caffe2.python.predictor import mobile_exporter, predictor_exporter

INPUTS = ["image", "ids", "lengths"]
SHAPES = {
    "table": (20, 4),
    "conv_w": (3, 2, 3, 3),
    "conv_b": (3,),
    "scale": (3,),
    "shift": (3,),
    "mean": (3,),
    "variance": (3,),
    "fc_w": (2, 20),
    "fc_b": (2,),
}
TYPES = "float16 float32 float64 bool int8 int16 int32 int64 uint8 uint16".split()  # noqa: SIM905


def build():
    net = core.Net("model")
    net.Conv(["image", "conv_w", "conv_b"], "conv", kernel=3, pad=1)
    net.SpatialBN(["conv", "scale", "shift", "mean", "variance"], "normal", is_test=1)
    net.Relu("normal", "normal")
    net.MaxPool("normal", "pool", kernel=2, stride=2).Flatten([], "flat")
    net.SparseLengthsSum(["table", "ids", "lengths"], "sum")
    net.SparseLengthsMean(["table", "ids", "lengths"], "average")
    net.Concat(["flat", "sum", "average"], ["joined", "widths"], axis=1)
    net.AddExternalOutput(net.FC(["joined", "fc_w", "fc_b"], "logits").Softmax([], "scores"))
    return net


def run(op_type, inputs, outputs, **arguments):
    workspace.RunOperatorOnce(core.CreateOperator(op_type, inputs, outputs, **arguments))


def write(at):
    random = np.random.RandomState(0)
    for name, shape in SHAPES.items():
        low = 0.5 if name == "variance" else -0.5
        workspace.FeedBlob(name, random.uniform(low, low + 1, shape).astype(np.float32))
    batch = {
        "image": random.randn(3, 2, 4, 4).astype(np.float32),
        "ids": np.array([3, 19, 3, 0, 7], np.int64),
        "lengths": np.array([2, 0, 3], np.int32),
    }
    for name, value in batch.items():
        workspace.FeedBlob(name, value)
    net = build()
    workspace.RunNetOnce(net)
    np.savez(at("batch.npz"), scores=workspace.FetchBlob("scores"), **batch)

    meta = predictor_exporter.PredictorExportMeta(net, list(SHAPES), INPUTS, ["scores"])
    predictor_exporter.save_to_db("minidb", at("model.minidb"), meta)
    init_net, predict_net = mobile_exporter.Export(workspace, net, list(SHAPES))
    with open(at("init_net.pb"), "wb") as file:
        file.write(init_net.SerializeToString())
    with open(at("predict_net.pb"), "wb") as file:
        file.write(predict_net.SerializeToString())
    with open(at("predict_net.pbtxt"), "w") as file:
        file.write(str(predict_net))

    for name in TYPES:
        workspace.FeedBlob(name, np.arange(6).reshape(2, 3).astype(name))
    workspace.FeedBlob("words", np.array([b"tea", b"", b"tea"], object))
    run("StringIndexCreate", [], "index")
    run("IndexGet", ["index", "words"], "numbers")
    run("KeyValueToMap", ["int64", "int32"], "map")
    run("CreateCounter", [], "counter", init_count=7)
    run("CreateMutex", [], "mutex")
    saved = [*TYPES, "words", "index", "map", "counter", "mutex"]
    run("Save", saved, [], db=at("blobs.minidb"), db_type="minidb", absolute_path=1, chunk_size=4)


def check(at):
    batch = np.load(at("batch.npz"))
    with open(at("init_net.pb"), "rb") as init, open(at("predict_net.pb"), "rb") as predict:
        predictor = workspace.Predictor(init.read(), predict.read())
    results = predictor.run({name: batch[name] for name in INPUTS})
    # Caffe2's exporter lists every unread blob as an output, in no fixed order.
    (from_nets,) = [result for result in results if result.ndim == 2]

    workspace.ResetWorkspace()
    net = predictor_exporter.prepare_prediction_net(at("model.minidb"), "minidb")
    for name in INPUTS:
        workspace.FeedBlob(name, batch[name])
    workspace.RunNet(net)
    difference = np.abs(
        np.stack([from_nets, workspace.FetchBlob("scores")]) - batch["scores"]
    ).max()
    assert difference < 1e-6, difference

    run("Load", [], [], db=at("blobs.minidb"), db_type="minidb", absolute_path=1, load_all=1)
    for name in TYPES:
        value = workspace.FetchBlob(name)
        assert value.dtype == name and (value == np.arange(6).reshape(2, 3).astype(name)).all()
    run("IndexGet", ["index", "words"], "numbers")
    run("MapToKeyValue", "map", ["keys", "values"])
    run("RetrieveCount", "counter", "count")
    assert workspace.FetchBlob("numbers").tolist() == [1, 2, 1]
    assert sorted(workspace.FetchBlob("values")) == list(range(6))
    assert workspace.FetchBlob("count") == 7
    print(f"largest difference: {difference:.1e}")


if __name__ == "__main__":
    action, folder = sys.argv[1:]
    {"write": write, "check": check}[action](lambda name: os.path.join(folder, name))
