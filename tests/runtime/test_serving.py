from concurrent.futures import ThreadPoolExecutor

import jax.monitoring
import numpy as np
import pyarrow as pa
import pytest

from jaxnet import metrics, train
from jaxnet.errors import DataError, RunError


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_every_kind_of_request_scores_as_predict_does(trained, log):
    rows, expected = log[:13], trained.predict(log[:13])
    for request in (rows, rows.to_batches()[0], rows.to_pylist(), rows.to_pandas()):
        assert_close(trained.score(request), expected)
    assert trained.score(rows.to_pylist()[0]) == pytest.approx(expected[0], abs=1e-6)
    assert trained.score([]).shape == trained.predict(log[:0]).shape == (0,)


def test_scores_do_not_depend_on_how_rows_arrive(trained, log):
    table = pa.concat_tables([log] * 3)
    in_pieces = pa.Table.from_batches(table.to_batches(max_chunksize=701))
    np.testing.assert_array_equal(
        trained.predict(in_pieces), trained.predict(table.combine_chunks())
    )
    assert_close(trained.predict(table), np.tile(trained.predict(log), 3))


def test_unseen_ids_score_alike_and_are_counted(trained, log):
    rows = [{**log.to_pylist()[0], "user": name} for name in ("user1", "new", "newer", "user2")]
    scores = trained.score(rows)
    assert scores[1] == scores[2] != scores[0]
    assert trained.evaluate(rows)["unseen"]["user"] == 0.5


@pytest.mark.parametrize("family", ["dlrm", "din"])
def test_after_warm_up_no_request_from_any_thread_compiles(log, small, family):
    model = train(log[:600], "clicked", model=family, epochs=1, valid_fraction=0, **small)
    rng, rows = np.random.default_rng(0), log[:300].to_pylist()
    for row in rows[::7]:
        row["history"] = [f"item{i}" for i in rng.integers(0, 40, rng.integers(0, 200))]
    expected = model.predict(rows)
    spans = [slice(start, start + rng.choice([1, 1, 2, 5, 40])) for start in range(0, 260, 3)]
    model.warm_up(rows=4, longest_list=200)

    events = []

    def note(event, *unused, **more):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(note)
    try:
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(lambda span: model.score(rows[span]), spans))
    finally:
        jax.monitoring.unregister_event_duration_listener(note)
    assert not events
    for span, answer in zip(spans, answers):
        assert_close(answer, expected[span])


@pytest.mark.parametrize("spelling", ["user", "USER"])
def test_rank_gives_the_best_candidates(trained, log, spelling):
    context = {spelling: "user3", "history": ["item1", "item2"], "device": "phone", "position": 1}
    candidates = log.select(["item", "tags", "price"])[:15]
    scores = trained.score([{**context, **row} for row in candidates.to_pylist()])
    best = np.argsort(-scores, kind="stable")[:4]
    for given in (candidates, candidates.to_pylist()):
        ranked = trained.rank(context, given, k=4)
        assert ranked["item"].to_pylist() == candidates["item"].take(best).to_pylist()
        assert_close(ranked["probability"], scores[best])
    assert len(trained.rank(context, candidates[:0])) == 0
    with pytest.raises(DataError, match="in both"):
        trained.rank({**context, "item": "item1"}, candidates)


def test_a_score_that_is_not_finite_is_an_error(trained, log, monkeypatch):
    blob = trained.nets.tables("user")[0]
    monkeypatch.setitem(trained.params, blob, np.full(trained.params[blob].shape, np.nan, "f"))
    for method in (trained.score, trained.predict):
        with pytest.raises(RunError, match="score is not finite"):
            method(log[:13])


def test_embeddings_come_with_their_ids(trained, log):
    table = trained.embeddings("device").to_pydict()
    assert table["id"][0] is None and set(table["id"][1:]) == {"phone", "tablet", "desktop"}
    row = trained.encoder.encode({**log.to_pylist()[0], "device": "tablet"}).ids[0, 2]
    assert table["id"][row] == "tablet"
    joint = np.asarray(trained.params[trained.nets.tables("device")[0]])
    assert_close(table["vector"], joint[trained.nets.table_rows("device")])
    with pytest.raises(DataError, match="no embeddings"):
        trained.embeddings("price")


def test_metrics_by_group(trained, log):
    scores, users = trained.predict(log), np.array(log["user"].to_pylist())
    labels, mine = log["clicked"].to_numpy(), users == users[0]
    figures = trained.evaluate(log, group="user", k=3)
    assert figures["group_auc"] == pytest.approx(metrics.group_auc(labels, scores, users))
    assert figures["ndcg@3"] == pytest.approx(metrics.ndcg(labels, scores, users, 3))
    first = trained.evaluate_groups(log, "user").to_pylist()[0]
    assert (first["user"], first["rows"]) == (users[0], mine.sum())
    assert first["auc"] == pytest.approx(metrics.auc(labels[mine], scores[mine]))


def test_importance_finds_the_columns_that_matter(small):
    rng = np.random.default_rng(0)
    a, b, c, d = rng.integers(0, 2, (4, 1500))
    kinds = np.array(["no", "yes"])
    data = {"x": a + rng.random(1500) / 9, "kind": kinds[b], "noise": kinds[d]}
    data |= {"tags": [[tag, "t"] for tag in kinds[c].tolist()], "y": a + b + c > 1}
    importance = train(data, "y", epochs=4, learning_rate=0.3, **small).importance(data)
    assert list(importance)[-1] == "noise" and abs(importance.pop("noise")) < 0.02
    assert min(importance.values()) > 0.2


def test_requests_read_the_models_own_memory_and_follow_a_change(trained, log, monkeypatch):
    row, blob = log.to_pylist()[0], trained.nets.tables("user")[0]
    before, table = trained.score(row), trained.params[blob]
    assert np.shares_memory(trained._model.request_params[blob], table)
    monkeypatch.setitem(trained.params, blob, -table)
    assert before != trained.score(row) == pytest.approx(trained.predict([row])[0], abs=1e-6)
