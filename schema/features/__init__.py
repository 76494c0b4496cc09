"""Decides what each column is, and turns rows into the numbers and ids that a model takes."""

from jaxnet.schema.features.dense import Number, Time, Vector
from jaxnet.schema.features.encoded import Encoded, Ragged, Unseen
from jaxnet.schema.features.encoder import Encoder
from jaxnet.schema.features.fitting import fit_encoder, grow_encoder
from jaxnet.schema.features.options import FeatureOptions, Target
from jaxnet.schema.features.sparse import Category, IdList
from jaxnet.schema.features.splits import split
from jaxnet.schema.features.stream import Stream, encode_batches
from jaxnet.schema.features.vocabulary import Vocabulary

__all__ = [
    "Category",
    "Encoded",
    "Encoder",
    "FeatureOptions",
    "IdList",
    "Number",
    "Ragged",
    "Stream",
    "Target",
    "Time",
    "Unseen",
    "Vector",
    "Vocabulary",
    "encode_batches",
    "fit_encoder",
    "grow_encoder",
    "split",
]
