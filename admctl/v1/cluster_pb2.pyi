from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Place(_message.Message):
    __slots__ = ("pool", "segment", "size")
    POOL_FIELD_NUMBER: _ClassVar[int]
    SEGMENT_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    pool: str
    segment: int
    size: int
    def __init__(self, pool: _Optional[str] = ..., segment: _Optional[int] = ..., size: _Optional[int] = ...) -> None: ...

class FetchRequest(_message.Message):
    __slots__ = ("standby", "instance", "places", "heard_at", "whole_at", "settings_digest", "differences", "loss")
    STANDBY_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    PLACES_FIELD_NUMBER: _ClassVar[int]
    HEARD_AT_FIELD_NUMBER: _ClassVar[int]
    WHOLE_AT_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    DIFFERENCES_FIELD_NUMBER: _ClassVar[int]
    LOSS_FIELD_NUMBER: _ClassVar[int]
    standby: str
    instance: int
    places: _containers.RepeatedCompositeFieldContainer[Place]
    heard_at: float
    whole_at: float
    settings_digest: int
    differences: str
    loss: str
    def __init__(self, standby: _Optional[str] = ..., instance: _Optional[int] = ..., places: _Optional[_Iterable[_Union[Place, _Mapping]]] = ..., heard_at: _Optional[float] = ..., whole_at: _Optional[float] = ..., settings_digest: _Optional[int] = ..., differences: _Optional[str] = ..., loss: _Optional[str] = ...) -> None: ...

class Piece(_message.Message):
    __slots__ = ("place", "data", "oldest_segment", "starts_over")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OLDEST_SEGMENT_FIELD_NUMBER: _ClassVar[int]
    STARTS_OVER_FIELD_NUMBER: _ClassVar[int]
    place: Place
    data: bytes
    oldest_segment: int
    starts_over: bool
    def __init__(self, place: _Optional[_Union[Place, _Mapping]] = ..., data: _Optional[bytes] = ..., oldest_segment: _Optional[int] = ..., starts_over: _Optional[bool] = ...) -> None: ...

class FetchResponse(_message.Message):
    __slots__ = ("pieces", "whole", "sent_at", "settings_digest", "settings")
    PIECES_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    SENT_AT_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_DIGEST_FIELD_NUMBER: _ClassVar[int]
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    pieces: _containers.RepeatedCompositeFieldContainer[Piece]
    whole: bool
    sent_at: float
    settings_digest: int
    settings: bytes
    def __init__(self, pieces: _Optional[_Iterable[_Union[Piece, _Mapping]]] = ..., whole: _Optional[bool] = ..., sent_at: _Optional[float] = ..., settings_digest: _Optional[int] = ..., settings: _Optional[bytes] = ...) -> None: ...
