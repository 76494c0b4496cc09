import numpy as np
import pytest

from jaxnet import core, engine


@pytest.fixture
def run():
    """Runs a net on blobs given by keyword, and returns the store."""

    def run(net, store=None, **blobs):
        store = store or engine.Store()
        for name, value in blobs.items():
            store.feed(name, value)
        engine.Runner(net.Proto()).run(store)
        return store

    return run


class Bagger:
    """A table per feature, pooled and fed to a linear model, with its nets written out."""

    def __init__(self, features=2, rows=7, width=3, step="RowWiseSparseAdagrad", pool="Sum"):
        self.features, self.rows = range(features), rows
        self.init, self.predict = core.Net("init"), core.Net("predict")
        fill = self.init.UniformFill
        tables = [fill([], f"table{f}", shape=[rows, width], min=-1.0) for f in self.features]
        w, b = fill([], "w", shape=[1, features * width]), fill([], "b", shape=[1])
        lookup = getattr(self.predict, f"SparseLengths{pool}")
        bags = [lookup([t, f"ids{f}", f"lengths{f}"], f"bag{f}") for f, t in enumerate(tables)]
        hidden, _ = self.predict.Concat(bags, ["hidden", "widths"], axis=1)
        self.predict.FC([hidden, w, b], "logit")
        self.train = self.predict.Clone("train")
        each = self.train.SigmoidCrossEntropyWithLogits(["logit", "label"], "each")
        self.gradients = self.train.AddGradientOperators([self.train.AveragedLoss(each, "loss")])
        rate = self.init.ConstantFill([], "rate", shape=[1], value=-0.1)
        one = self.init.ConstantFill([], "one", shape=[1], value=1.0)
        for table in tables:
            ids, values = self.gradients[table]
            if step == "ScatterWeightedSum":
                self.train.ScatterWeightedSum([table, one, ids, values, rate], table)
            else:
                shape = [rows] if step.startswith("RowWise") else [rows, width]
                moment = self.init.ConstantFill([], f"{table}_moment", shape=shape)
                getattr(self.train, step)([table, moment, ids, values, rate], [table, moment])
        for dense in (w, b):
            self.train.WeightedSum([dense, one, self.gradients[dense], rate], dense)
        self.inputs = [f"{kind}{f}" for f in self.features for kind in ("ids", "lengths")]
        self.inputs.append("label")

    def feeds(self, rng, batch=4, longest=4):
        feeds = {"label": rng.integers(2, size=(batch, 1)).astype(np.float32)}
        for f, most in zip(self.features, np.broadcast_to(longest, len(self.features))):
            feeds[f"lengths{f}"] = rng.integers(most + 1, size=batch).astype(np.int32)
            feeds[f"ids{f}"] = rng.integers(self.rows, size=feeds[f"lengths{f}"].sum())
        return feeds


@pytest.fixture
def bagger():
    return Bagger
