"""The messages of `metanet.proto`."""

from typing import TYPE_CHECKING, Any

from jaxnet.proto.pool import define_messages

define_messages("metanet.proto", globals())

if TYPE_CHECKING:

    def __getattr__(name: str) -> Any: ...
