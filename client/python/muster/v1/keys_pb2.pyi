from muster.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BarrierRequest(_message.Message):
    __slots__ = ["attempt", "job", "name", "participants", "request_id", "task", "timeout_s"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PARTICIPANTS_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    job: str
    name: bytes
    participants: _containers.RepeatedCompositeFieldContainer[_job_pb2.TaskRange]
    request_id: str
    task: _job_pb2.TaskId
    timeout_s: float
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., request_id: _Optional[str] = ..., name: _Optional[bytes] = ..., task: _Optional[_Union[_job_pb2.TaskId, _Mapping]] = ..., participants: _Optional[_Iterable[_Union[_job_pb2.TaskRange, _Mapping]]] = ..., timeout_s: _Optional[float] = ...) -> None: ...

class BarrierResponse(_message.Message):
    __slots__ = ["round"]
    ROUND_FIELD_NUMBER: _ClassVar[int]
    round: int
    def __init__(self, round: _Optional[int] = ...) -> None: ...

class BroadcastRequest(_message.Message):
    __slots__ = ["attempt", "changes", "job", "request_id"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    changes: _containers.RepeatedCompositeFieldContainer[Change]
    job: str
    request_id: str
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., request_id: _Optional[str] = ..., changes: _Optional[_Iterable[_Union[Change, _Mapping]]] = ...) -> None: ...

class BroadcastResponse(_message.Message):
    __slots__ = ["outcomes", "revision"]
    class Outcome(_message.Message):
        __slots__ = ["applied", "current", "sum"]
        APPLIED_FIELD_NUMBER: _ClassVar[int]
        CURRENT_FIELD_NUMBER: _ClassVar[int]
        SUM_FIELD_NUMBER: _ClassVar[int]
        applied: bool
        current: bytes
        sum: int
        def __init__(self, applied: bool = ..., sum: _Optional[int] = ..., current: _Optional[bytes] = ...) -> None: ...
    OUTCOMES_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    outcomes: _containers.RepeatedCompositeFieldContainer[BroadcastResponse.Outcome]
    revision: int
    def __init__(self, outcomes: _Optional[_Iterable[_Union[BroadcastResponse.Outcome, _Mapping]]] = ..., revision: _Optional[int] = ...) -> None: ...

class Change(_message.Message):
    __slots__ = ["amount", "expected", "key", "op", "value"]
    class Op(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ADD: Change.Op
    AMOUNT_FIELD_NUMBER: _ClassVar[int]
    APPEND: Change.Op
    COMPARE_AND_SET: Change.Op
    DELETE: Change.Op
    EXPECTED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    OP_FIELD_NUMBER: _ClassVar[int]
    SET: Change.Op
    SET_IF_ABSENT: Change.Op
    VALUE_FIELD_NUMBER: _ClassVar[int]
    amount: int
    expected: bytes
    key: bytes
    op: Change.Op
    value: bytes
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., op: _Optional[_Union[Change.Op, str]] = ..., expected: _Optional[bytes] = ..., amount: _Optional[int] = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ["deleted", "key", "revision", "value"]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    deleted: bool
    key: bytes
    revision: int
    value: bytes
    def __init__(self, key: _Optional[bytes] = ..., value: _Optional[bytes] = ..., revision: _Optional[int] = ..., deleted: bool = ...) -> None: ...

class ReadRequest(_message.Message):
    __slots__ = ["attempt", "job", "keys", "keys_only", "prefix"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    KEYS_ONLY_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    job: str
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    keys_only: bool
    prefix: bytes
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., keys: _Optional[_Iterable[bytes]] = ..., prefix: _Optional[bytes] = ..., keys_only: bool = ...) -> None: ...

class ReadResponse(_message.Message):
    __slots__ = ["entries", "revision"]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    revision: int
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., revision: _Optional[int] = ...) -> None: ...

class WaitRequest(_message.Message):
    __slots__ = ["attempt", "job", "keys", "timeout_s"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    job: str
    keys: _containers.RepeatedScalarFieldContainer[bytes]
    timeout_s: float
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., keys: _Optional[_Iterable[bytes]] = ..., timeout_s: _Optional[float] = ...) -> None: ...

class WaitResponse(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, values: _Optional[_Iterable[bytes]] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ["after_revision", "attempt", "job", "prefix"]
    AFTER_REVISION_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    after_revision: int
    attempt: int
    job: str
    prefix: bytes
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., prefix: _Optional[bytes] = ..., after_revision: _Optional[int] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ["attempt", "entries", "revision"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    revision: int
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., revision: _Optional[int] = ..., attempt: _Optional[int] = ...) -> None: ...
