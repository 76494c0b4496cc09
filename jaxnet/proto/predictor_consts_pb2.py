"""The messages of `predictor_consts.proto`."""

from typing import TYPE_CHECKING, Any

from jaxnet.proto.pool import define_messages

define_messages("predictor_consts.proto", globals())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
