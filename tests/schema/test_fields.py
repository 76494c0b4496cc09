import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxnet import core, schema
from jaxnet.errors import BuildError
from jaxnet.schema import List, Map, Metadata, Scalar, Struct

CLICKS = Struct(
    ("user:age", np.float32),
    ("user:name", str),
    ("clicks", List(Scalar(np.int64, metadata=Metadata(categorical_limit=9)))),
    ("scores", Map(np.int32, (np.float32, 2))),
)


def structs_of(fields):
    members = st.dictionaries(st.sampled_from("abc"), fields, min_size=1)
    return members.map(lambda named: Struct(*named.items()))


FIELDS = st.recursive(
    st.sampled_from([np.int32, np.float32, str]).map(Scalar),
    lambda inner: inner.map(List) | structs_of(inner),
    max_leaves=6,
)


def test_columns_are_named_by_their_path():
    assert CLICKS.field_names() == [
        "user:age",
        "user:name",
        "clicks:lengths",
        "clicks:values",
        "scores:lengths",
        "scores:values:keys",
        "scores:values:values",
    ]
    assert CLICKS.field_types()[-1] == np.dtype((np.float32, (2,)))
    assert CLICKS.scores.slice() == slice(4, 7)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(FIELDS)
def test_a_schema_is_recovered_from_its_columns(field):
    assert schema.from_column_list(field.field_names(), field.field_types()) == field
    assert pickle.loads(pickle.dumps(field)) == copy.deepcopy(field) == field
    assert [scalar.id() for scalar in field.all_scalars()] == [*range(len(field.field_names()))]


def test_fields_are_found_by_attribute_path_and_position():
    assert CLICKS.scores.keys is CLICKS["scores:values:keys"]
    assert CLICKS.clicks.items is CLICKS[1]["values"]
    assert CLICKS["clicks", "user:age"].field_names()[-1] == "user:age"
    assert "user:age" in CLICKS and "age" not in CLICKS
    assert CLICKS.get("absent", 3) == 3


def test_a_misspelt_field_gets_a_hint():
    with pytest.raises(AttributeError, match="did you mean clicks"):
        CLICKS.click  # noqa: B018
    with pytest.raises(KeyError, match="did you mean name"):
        CLICKS["user:nam"]


def test_structs_add_and_subtract_by_name():
    more = CLICKS + Struct(("user:city", np.int32))
    assert list(more.user.fields) == ["age", "name", "city"]
    assert (more - CLICKS).field_names() == ["user:city"]
    assert list(CLICKS.user.fields) == ["age", "name"]
    with pytest.raises(TypeError, match="two fields are named 'age'"):
        CLICKS + CLICKS


def test_a_clone_shares_nothing_that_can_change():
    twin = CLICKS.clone()
    twin.clicks.items.set_metadata(Metadata(categorical_limit=5))
    assert CLICKS.clicks.items.metadata.categorical_limit == 9
    assert twin != CLICKS and schema.equal_schemas(twin, CLICKS)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Struct(("a", int), ("a", int)), "two fields are named 'a'"),
        (lambda: Struct(("lengths", int)), "marks a list"),
        (lambda: Struct(("a:", int)), "cannot be empty"),
        (lambda: Struct("a", int), "pairs"),
        (lambda: Scalar(np.float32, metadata=Metadata(3)), "categorical_limit"),
        (lambda: Scalar(blob="x"), "value or the name of a blob"),
        (lambda: Scalar(np.int32, np.array([2**32 + 1])), "4294967297 does not fit int32"),
        (lambda: CLICKS.field_blobs(), "'user:age' holds no blob"),
        (lambda: schema.from_blob_list(CLICKS, [[1]]), "7 columns"),
        (lambda: schema.from_column_list(["a", "a:b"]), "clashes"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises(BuildError, match=message):
        build()


def test_values_take_the_type_and_shape_of_their_field():
    assert Scalar((np.float32, 3), [])().shape == (0, 3)
    assert Scalar(np.float32, np.ones((2, 4))).dtype == np.dtype((np.float32, (4,)))
    assert Scalar(str, ["é".encode()])().tolist() == ["é"]
    assert Scalar(str, [b"\xff", b"a\0"])().tolist() == [b"\xff", b"a\0"]


def test_other_descriptions_become_schemas():
    blob = core.BlobReference("x")
    assert schema.as_record({"a": blob, "b": [blob]}).field_names() == ["a", "b:field_0"]
    structured = np.dtype([("a", np.int32), ("b", np.float32, (2,))])
    assert schema.from_dtype(structured) == Struct(("a", np.int32), ("b", (np.float32, 2)))


def test_repr_stays_short():
    assert repr(CLICKS.user) == "Struct(age=Scalar(float32), name=Scalar(str))"
    assert repr(Scalar(np.int8, np.zeros(10**5))) == "Scalar(int8, <int8[100000]>)"
    assert len(repr(schema.RawTuple(1000)).splitlines()) < 30
