"""Tables from files and from memory, as streams of Arrow columns."""

from jaxnet.schema.files.options import ReadOptions
from jaxnet.schema.files.scores import ScoreWriter
from jaxnet.schema.files.source import Source, open_source

__all__ = ["ReadOptions", "ScoreWriter", "Source", "open_source"]
