import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf import wrappers_pb2 as _wrappers_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class EnvoyRateLimitRequest(_message.Message):
    __slots__ = ("domain", "descriptors", "hits_addend")
    class Entry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class Descriptor(_message.Message):
        __slots__ = ("entries", "hits_addend")
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        HITS_ADDEND_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.RepeatedCompositeFieldContainer[EnvoyRateLimitRequest.Entry]
        hits_addend: _wrappers_pb2.UInt64Value
        def __init__(self, entries: _Optional[_Iterable[_Union[EnvoyRateLimitRequest.Entry, _Mapping]]] = ..., hits_addend: _Optional[_Union[_wrappers_pb2.UInt64Value, _Mapping]] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTORS_FIELD_NUMBER: _ClassVar[int]
    HITS_ADDEND_FIELD_NUMBER: _ClassVar[int]
    domain: str
    descriptors: _containers.RepeatedCompositeFieldContainer[EnvoyRateLimitRequest.Descriptor]
    hits_addend: int
    def __init__(self, domain: _Optional[str] = ..., descriptors: _Optional[_Iterable[_Union[EnvoyRateLimitRequest.Descriptor, _Mapping]]] = ..., hits_addend: _Optional[int] = ...) -> None: ...

class EnvoyCheck(_message.Message):
    __slots__ = ("domain", "description", "hits_addend")
    class Description(_message.Message):
        __slots__ = ("entries", "hits_addend")
        class EntriesEntry(_message.Message):
            __slots__ = ("key", "value")
            KEY_FIELD_NUMBER: _ClassVar[int]
            VALUE_FIELD_NUMBER: _ClassVar[int]
            key: str
            value: str
            def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
        ENTRIES_FIELD_NUMBER: _ClassVar[int]
        HITS_ADDEND_FIELD_NUMBER: _ClassVar[int]
        entries: _containers.ScalarMap[str, str]
        hits_addend: _wrappers_pb2.UInt64Value
        def __init__(self, entries: _Optional[_Mapping[str, str]] = ..., hits_addend: _Optional[_Union[_wrappers_pb2.UInt64Value, _Mapping]] = ...) -> None: ...
    DOMAIN_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    HITS_ADDEND_FIELD_NUMBER: _ClassVar[int]
    domain: str
    description: EnvoyCheck.Description
    hits_addend: int
    def __init__(self, domain: _Optional[str] = ..., description: _Optional[_Union[EnvoyCheck.Description, _Mapping]] = ..., hits_addend: _Optional[int] = ...) -> None: ...

class EnvoyRateLimitResponse(_message.Message):
    __slots__ = ("overall_code", "response_headers_to_add", "raw_body")
    class Code(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        CODE_UNSPECIFIED: _ClassVar[EnvoyRateLimitResponse.Code]
        CODE_OK: _ClassVar[EnvoyRateLimitResponse.Code]
        CODE_OVER_LIMIT: _ClassVar[EnvoyRateLimitResponse.Code]
    CODE_UNSPECIFIED: EnvoyRateLimitResponse.Code
    CODE_OK: EnvoyRateLimitResponse.Code
    CODE_OVER_LIMIT: EnvoyRateLimitResponse.Code
    class Header(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    OVERALL_CODE_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_HEADERS_TO_ADD_FIELD_NUMBER: _ClassVar[int]
    RAW_BODY_FIELD_NUMBER: _ClassVar[int]
    overall_code: EnvoyRateLimitResponse.Code
    response_headers_to_add: _containers.RepeatedCompositeFieldContainer[EnvoyRateLimitResponse.Header]
    raw_body: bytes
    def __init__(self, overall_code: _Optional[_Union[EnvoyRateLimitResponse.Code, str]] = ..., response_headers_to_add: _Optional[_Iterable[_Union[EnvoyRateLimitResponse.Header, _Mapping]]] = ..., raw_body: _Optional[bytes] = ...) -> None: ...

class EnvoyAccessLogs(_message.Message):
    __slots__ = ("identifier", "http_logs", "tcp_logs")
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        KIND_UNSPECIFIED: _ClassVar[EnvoyAccessLogs.Kind]
        KIND_TCP_PERIODIC: _ClassVar[EnvoyAccessLogs.Kind]
        KIND_TCP_END: _ClassVar[EnvoyAccessLogs.Kind]
        KIND_HTTP_PERIODIC: _ClassVar[EnvoyAccessLogs.Kind]
        KIND_HTTP_END: _ClassVar[EnvoyAccessLogs.Kind]
    KIND_UNSPECIFIED: EnvoyAccessLogs.Kind
    KIND_TCP_PERIODIC: EnvoyAccessLogs.Kind
    KIND_TCP_END: EnvoyAccessLogs.Kind
    KIND_HTTP_PERIODIC: EnvoyAccessLogs.Kind
    KIND_HTTP_END: EnvoyAccessLogs.Kind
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
        __slots__ = ("downstream_remote_address", "downstream_local_address", "start_time", "custom_tags", "intermediate_log_entry", "access_log_type")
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
        ACCESS_LOG_TYPE_FIELD_NUMBER: _ClassVar[int]
        downstream_remote_address: EnvoyAccessLogs.Address
        downstream_local_address: EnvoyAccessLogs.Address
        start_time: _timestamp_pb2.Timestamp
        custom_tags: _containers.ScalarMap[str, str]
        intermediate_log_entry: bool
        access_log_type: EnvoyAccessLogs.Kind
        def __init__(self, downstream_remote_address: _Optional[_Union[EnvoyAccessLogs.Address, _Mapping]] = ..., downstream_local_address: _Optional[_Union[EnvoyAccessLogs.Address, _Mapping]] = ..., start_time: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ..., custom_tags: _Optional[_Mapping[str, str]] = ..., intermediate_log_entry: _Optional[bool] = ..., access_log_type: _Optional[_Union[EnvoyAccessLogs.Kind, str]] = ...) -> None: ...
    class Entry(_message.Message):
        __slots__ = ("common_properties",)
        COMMON_PROPERTIES_FIELD_NUMBER: _ClassVar[int]
        common_properties: EnvoyAccessLogs.Common
        def __init__(self, common_properties: _Optional[_Union[EnvoyAccessLogs.Common, _Mapping]] = ...) -> None: ...
    class Entries(_message.Message):
        __slots__ = ("log_entry",)
        LOG_ENTRY_FIELD_NUMBER: _ClassVar[int]
        log_entry: _containers.RepeatedCompositeFieldContainer[EnvoyAccessLogs.Entry]
        def __init__(self, log_entry: _Optional[_Iterable[_Union[EnvoyAccessLogs.Entry, _Mapping]]] = ...) -> None: ...
    IDENTIFIER_FIELD_NUMBER: _ClassVar[int]
    HTTP_LOGS_FIELD_NUMBER: _ClassVar[int]
    TCP_LOGS_FIELD_NUMBER: _ClassVar[int]
    identifier: EnvoyAccessLogs.Identifier
    http_logs: EnvoyAccessLogs.Entries
    tcp_logs: EnvoyAccessLogs.Entries
    def __init__(self, identifier: _Optional[_Union[EnvoyAccessLogs.Identifier, _Mapping]] = ..., http_logs: _Optional[_Union[EnvoyAccessLogs.Entries, _Mapping]] = ..., tcp_logs: _Optional[_Union[EnvoyAccessLogs.Entries, _Mapping]] = ...) -> None: ...
