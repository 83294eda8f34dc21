from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Frame(_message.Message):
    __slots__ = ["file", "function", "kind", "line"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    FILE_FIELD_NUMBER: _ClassVar[int]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    INSTALLED: Frame.Kind
    KIND_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    NATIVE: Frame.Kind
    OMITTED: Frame.Kind
    USER: Frame.Kind
    file: str
    function: str
    kind: Frame.Kind
    line: int
    def __init__(self, kind: _Optional[_Union[Frame.Kind, str]] = ..., function: _Optional[str] = ..., file: _Optional[str] = ..., line: _Optional[int] = ...) -> None: ...

class ProcessStack(_message.Message):
    __slots__ = ["command", "error", "finalizing", "parent_pid", "pid", "python_version", "threads", "uncaught_exception"]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    FINALIZING_FIELD_NUMBER: _ClassVar[int]
    PARENT_PID_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    PYTHON_VERSION_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    UNCAUGHT_EXCEPTION_FIELD_NUMBER: _ClassVar[int]
    command: str
    error: str
    finalizing: bool
    parent_pid: int
    pid: int
    python_version: str
    threads: _containers.RepeatedCompositeFieldContainer[ThreadStack]
    uncaught_exception: str
    def __init__(self, pid: _Optional[int] = ..., parent_pid: _Optional[int] = ..., command: _Optional[str] = ..., python_version: _Optional[str] = ..., threads: _Optional[_Iterable[_Union[ThreadStack, _Mapping]]] = ..., error: _Optional[str] = ..., uncaught_exception: _Optional[str] = ..., finalizing: bool = ...) -> None: ...

class ThreadStack(_message.Message):
    __slots__ = ["error", "frames", "handling_exception", "holds_gil", "id", "main", "name", "native_frames", "state", "system_call"]
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    DISK_WAIT: ThreadStack.State
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXITED: ThreadStack.State
    FRAMES_FIELD_NUMBER: _ClassVar[int]
    HANDLING_EXCEPTION_FIELD_NUMBER: _ClassVar[int]
    HOLDS_GIL_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MAIN_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NATIVE_FRAMES_FIELD_NUMBER: _ClassVar[int]
    RUNNING: ThreadStack.State
    SLEEPING: ThreadStack.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    STOPPED: ThreadStack.State
    SYSTEM_CALL_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN: ThreadStack.State
    error: str
    frames: _containers.RepeatedCompositeFieldContainer[Frame]
    handling_exception: bool
    holds_gil: bool
    id: int
    main: bool
    name: str
    native_frames: _containers.RepeatedCompositeFieldContainer[Frame]
    state: ThreadStack.State
    system_call: str
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., main: bool = ..., holds_gil: bool = ..., state: _Optional[_Union[ThreadStack.State, str]] = ..., system_call: _Optional[str] = ..., frames: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ..., native_frames: _Optional[_Iterable[_Union[Frame, _Mapping]]] = ..., handling_exception: bool = ..., error: _Optional[str] = ...) -> None: ...
