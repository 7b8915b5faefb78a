import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EnvoyRateLimitRequest(_message.Message):
    __slots__ = ("domain", "descriptors")
    class Entry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class Descriptor(_message.Message):
        __slots__ = ("entries",)
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[EnvoyRateLimitRequest.Entry]
        def __init__(self, entries: _Optional[_Iterable[_Union[EnvoyRateLimitRequest.Entry, _Mapping]]] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    domain: str
    descriptors: _containers.RepeatedCompositeFieldContainer[EnvoyRateLimitRequest.Descriptor]
    def __init__(self, domain: _Optional[str] = ..., descriptors: _Optional[_Iterable[_Union[EnvoyRateLimitRequest.Descriptor, _Mapping]]] = ...) -> None: ...

class EnvoyRateLimitResponse(_message.Message):
    __slots__ = ("overall_code",)
    class Code(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CODE_UNSPECIFIED: _ClassVar[EnvoyRateLimitResponse.Code]
        CODE_OK: _ClassVar[EnvoyRateLimitResponse.Code]
        CODE_OVER_LIMIT: _ClassVar[EnvoyRateLimitResponse.Code]
    CODE_UNSPECIFIED: EnvoyRateLimitResponse.Code
    CODE_OK: EnvoyRateLimitResponse.Code
    CODE_OVER_LIMIT: EnvoyRateLimitResponse.Code
    OVERALL_CODE_FIELD_NUMBER: _ClassVar[int]
    overall_code: EnvoyRateLimitResponse.Code
    def __init__(self, overall_code: _Optional[_Union[EnvoyRateLimitResponse.Code, str]] = ...) -> None: ...

class EnvoyAccessLogs(_message.Message):
    __slots__ = ("identifier", "tcp_logs")
    class Identifier(_message.Message):
        __slots__ = ("log_name",)
        LOG_NAME_FIELD_NUMBER: _ClassVar[int]
        log_name: str
        def __init__(self, log_name: _Optional[str] = ...) -> None: ...
    class SocketAddress(_message.Message):
        __slots__ = ("address", "port_value")
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        PORT_VALUE_FIELD_NUMBER: _ClassVar[int]
        address: str
        port_value: int
        def __init__(self, address: _Optional[str] = ..., port_value: _Optional[int] = ...) -> None: ...
    class Address(_message.Message):
        __slots__ = ("socket_address",)
        SOCKET_ADDRESS_FIELD_NUMBER: _ClassVar[int]
        socket_address: EnvoyAccessLogs.SocketAddress
        def __init__(self, socket_address: _Optional[_Union[EnvoyAccessLogs.SocketAddress, _Mapping]] = ...) -> None: ...
    class Common(_message.Message):
        __slots__ = ("downstream_remote_address", "downstream_local_address", "start_time", "custom_tags", "intermediate_log_entry")
        class CustomTagsEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        DOWNSTREAM_REMOTE_ADDRESS_FIELD_NUMBER: _ClassVar[int]
        DOWNSTREAM_LOCAL_ADDRESS_FIELD_NUMBER: _ClassVar[int]
        START_TIME_FIELD_NUMBER: _ClassVar[int]
        CUSTOM_TAGS_FIELD_NUMBER: _ClassVar[int]
        INTERMEDIATE_LOG_ENTRY_FIELD_NUMBER: _ClassVar[int]
        downstream_remote_address: EnvoyAccessLogs.Address
        downstream_local_address: EnvoyAccessLogs.Address
        start_time: _timestamp_pb2.Timestamp
        custom_tags: _containers.ScalarMap[str, str]
        intermediate_log_entry: bool
        def __init__(self, downstream_remote_address: _Optional[_Union[EnvoyAccessLogs.Address, _Mapping]] = ..., downstream_local_address: _Optional[_Union[EnvoyAccessLogs.Address, _Mapping]] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., custom_tags: _Optional[_Mapping[str, str]] = ..., intermediate_log_entry: _Optional[bool] = ...) -> None: ...
    class TcpEntry(_message.Message):
        __slots__ = ("common_properties",)
        COMMON_PROPERTIES_FIELD_NUMBER: _ClassVar[int]
        common_properties: EnvoyAccessLogs.Common
        def __init__(self, common_properties: _Optional[_Union[EnvoyAccessLogs.Common, _Mapping]] = ...) -> None: ...
    class TcpEntries(_message.Message):
        __slots__ = ("log_entry",)
        LOG_ENTRY_FIELD_NUMBER: _ClassVar[int]
        log_entry: _containers.RepeatedCompositeFieldContainer[EnvoyAccessLogs.TcpEntry]
        def __init__(self, log_entry: _Optional[_Iterable[_Union[EnvoyAccessLogs.TcpEntry, _Mapping]]] = ...) -> None: ...
    IDENTIFIER_FIELD_NUMBER: _ClassVar[int]
    TCP_LOGS_FIELD_NUMBER: _ClassVar[int]
    identifier: EnvoyAccessLogs.Identifier
    tcp_logs: EnvoyAccessLogs.TcpEntries
    def __init__(self, identifier: _Optional[_Union[EnvoyAccessLogs.Identifier, _Mapping]] = ..., tcp_logs: _Optional[_Union[EnvoyAccessLogs.TcpEntries, _Mapping]] = ...) -> None: ...
