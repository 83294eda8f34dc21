from muster.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class LogChunk(_message.Message):
    __slots__ = ["attempt", "data", "dropped", "end", "host", "offset", "stream", "task", "time", "uncompressed_size"]
    class Stream(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DROPPED_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    STDERR: LogChunk.Stream
    STDOUT: LogChunk.Stream
    STREAM_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    UNCOMPRESSED_SIZE_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    data: bytes
    dropped: int
    end: bool
    host: str
    offset: int
    stream: LogChunk.Stream
    task: _job_pb2.TaskId
    time: float
    uncompressed_size: int
    def __init__(self, attempt: _Optional[int] = ..., task: _Optional[_Union[_job_pb2.TaskId, _Mapping]] = ..., stream: _Optional[_Union[LogChunk.Stream, str]] = ..., offset: _Optional[int] = ..., time: _Optional[float] = ..., data: _Optional[bytes] = ..., dropped: _Optional[int] = ..., end: bool = ..., host: _Optional[str] = ..., uncompressed_size: _Optional[int] = ...) -> None: ...

class ReadLogsRequest(_message.Message):
    __slots__ = ["accept_compressed", "attempt", "cursor", "follow", "grep", "hosts", "job", "since", "stream", "tail", "tasks"]
    ACCEPT_COMPRESSED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    GREP_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    STREAM_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    accept_compressed: bool
    attempt: int
    cursor: bytes
    follow: bool
    grep: bytes
    hosts: _containers.RepeatedScalarFieldContainer[str]
    job: str
    since: float
    stream: LogChunk.Stream
    tail: int
    tasks: _containers.RepeatedCompositeFieldContainer[_job_pb2.TaskRange]
    def __init__(self, job: _Optional[str] = ..., tasks: _Optional[_Iterable[_Union[_job_pb2.TaskRange, _Mapping]]] = ..., hosts: _Optional[_Iterable[str]] = ..., attempt: _Optional[int] = ..., stream: _Optional[_Union[LogChunk.Stream, str]] = ..., follow: bool = ..., tail: _Optional[int] = ..., since: _Optional[float] = ..., grep: _Optional[bytes] = ..., cursor: _Optional[bytes] = ..., accept_compressed: bool = ...) -> None: ...

class ReadLogsResponse(_message.Message):
    __slots__ = ["chunks", "cursor", "end", "job_id", "warnings"]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[LogChunk]
    cursor: bytes
    end: bool
    job_id: str
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, chunks: _Optional[_Iterable[_Union[LogChunk, _Mapping]]] = ..., job_id: _Optional[str] = ..., cursor: _Optional[bytes] = ..., warnings: _Optional[_Iterable[str]] = ..., end: bool = ...) -> None: ...

class UploadLogsRequest(_message.Message):
    __slots__ = ["chunks", "host", "job"]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    chunks: _containers.RepeatedCompositeFieldContainer[LogChunk]
    host: str
    job: str
    def __init__(self, job: _Optional[str] = ..., host: _Optional[str] = ..., chunks: _Optional[_Iterable[_Union[LogChunk, _Mapping]]] = ...) -> None: ...

class UploadLogsResponse(_message.Message):
    __slots__ = ["acknowledged"]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    acknowledged: int
    def __init__(self, acknowledged: _Optional[int] = ...) -> None: ...
