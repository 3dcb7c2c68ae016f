"""What the settings of the training commands share."""

from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from llava_perspective.files import located

Count = Annotated[int, Meta(gt=0)]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Seed = Annotated[int, Meta(ge=0, lt=2**32)]

Settings = TypeVar("Settings", bound=msgspec.Struct)


def with_flags(settings: Settings, **flags: Any) -> Settings:
    """The settings, under the flags that were given."""
    given = {name: value for name, value in flags.items() if value is not None}
    with located("A flag is out of range"):
        return msgspec.convert(msgspec.structs.asdict(settings) | given, type(settings))
