from muster.v1 import stack_pb2 as _stack_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Hang(_message.Message):
    __slots__ = ["since_at", "summary", "suspects"]
    SINCE_AT_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    since_at: float
    summary: str
    suspects: str
    def __init__(self, since_at: _Optional[float] = ..., summary: _Optional[str] = ..., suspects: _Optional[str] = ...) -> None: ...

class MainProcess(_message.Message):
    __slots__ = ["host", "pid", "task"]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    host: str
    pid: int
    task: str
    def __init__(self, task: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ...) -> None: ...

class Probe(_message.Message):
    __slots__ = ["id", "kind", "sample_s", "targets", "timeout_s"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Target(_message.Message):
        __slots__ = ["barrier_wait_s", "slot"]
        BARRIER_WAIT_S_FIELD_NUMBER: _ClassVar[int]
        SLOT_FIELD_NUMBER: _ClassVar[int]
        barrier_wait_s: float
        slot: int
        def __init__(self, slot: _Optional[int] = ..., barrier_wait_s: _Optional[float] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NATIVE_STACKS: Probe.Kind
    SAMPLE_S_FIELD_NUMBER: _ClassVar[int]
    STACKS: Probe.Kind
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    id: int
    kind: Probe.Kind
    sample_s: float
    targets: _containers.RepeatedCompositeFieldContainer[Probe.Target]
    timeout_s: float
    def __init__(self, id: _Optional[int] = ..., kind: _Optional[_Union[Probe.Kind, str]] = ..., targets: _Optional[_Iterable[_Union[Probe.Target, _Mapping]]] = ..., sample_s: _Optional[float] = ..., timeout_s: _Optional[float] = ...) -> None: ...

class ProbeAnswer(_message.Message):
    __slots__ = ["id", "stacks"]
    ID_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    id: int
    stacks: Stacks
    def __init__(self, id: _Optional[int] = ..., stacks: _Optional[_Union[Stacks, _Mapping]] = ...) -> None: ...

class Profile(_message.Message):
    __slots__ = ["entries", "members", "samples"]
    class Entry(_message.Message):
        __slots__ = ["samples", "site", "waiting"]
        SAMPLES_FIELD_NUMBER: _ClassVar[int]
        SITE_FIELD_NUMBER: _ClassVar[int]
        WAITING_FIELD_NUMBER: _ClassVar[int]
        samples: int
        site: Site
        waiting: bool
        def __init__(self, site: _Optional[_Union[Site, _Mapping]] = ..., waiting: bool = ..., samples: _Optional[int] = ...) -> None: ...
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Profile.Entry]
    members: _containers.RepeatedCompositeFieldContainer[MainProcess]
    samples: int
    def __init__(self, members: _Optional[_Iterable[_Union[MainProcess, _Mapping]]] = ..., entries: _Optional[_Iterable[_Union[Profile.Entry, _Mapping]]] = ..., samples: _Optional[int] = ...) -> None: ...

class Site(_message.Message):
    __slots__ = ["frame", "source"]
    FRAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    frame: _stack_pb2.Frame
    source: str
    def __init__(self, frame: _Optional[_Union[_stack_pb2.Frame, _Mapping]] = ..., source: _Optional[str] = ...) -> None: ...

class StackGroup(_message.Message):
    __slots__ = ["activity", "children", "has_peers", "importing", "in_device_wait", "in_peer_wait", "least_still_s", "may_wait", "members", "omitted_members", "process", "ranked", "site", "still_s", "suspect", "wrappers"]
    class Activity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Relative(_message.Message):
        __slots__ = ["count", "process", "site"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        PROCESS_FIELD_NUMBER: _ClassVar[int]
        SITE_FIELD_NUMBER: _ClassVar[int]
        count: int
        process: _stack_pb2.ProcessStack
        site: Site
        def __init__(self, process: _Optional[_Union[_stack_pb2.ProcessStack, _Mapping]] = ..., count: _Optional[int] = ..., site: _Optional[_Union[Site, _Mapping]] = ...) -> None: ...
    ACTIVITY_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    HAS_PEERS_FIELD_NUMBER: _ClassVar[int]
    IMPORTING_FIELD_NUMBER: _ClassVar[int]
    IN_DEVICE_WAIT_FIELD_NUMBER: _ClassVar[int]
    IN_PEER_WAIT_FIELD_NUMBER: _ClassVar[int]
    LEAST_STILL_S_FIELD_NUMBER: _ClassVar[int]
    MAY_WAIT_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    OMITTED_MEMBERS_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    RANKED_FIELD_NUMBER: _ClassVar[int]
    RUNNING: StackGroup.Activity
    SITE_FIELD_NUMBER: _ClassVar[int]
    STILL_S_FIELD_NUMBER: _ClassVar[int]
    STOPPED: StackGroup.Activity
    STUCK: StackGroup.Activity
    SUSPECT_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN: StackGroup.Activity
    WAITING: StackGroup.Activity
    WRAPPERS_FIELD_NUMBER: _ClassVar[int]
    activity: StackGroup.Activity
    children: _containers.RepeatedCompositeFieldContainer[StackGroup.Relative]
    has_peers: bool
    importing: bool
    in_device_wait: bool
    in_peer_wait: bool
    least_still_s: float
    may_wait: bool
    members: _containers.RepeatedCompositeFieldContainer[MainProcess]
    omitted_members: int
    process: _stack_pb2.ProcessStack
    ranked: bool
    site: Site
    still_s: float
    suspect: bool
    wrappers: _containers.RepeatedCompositeFieldContainer[StackGroup.Relative]
    def __init__(self, members: _Optional[_Iterable[_Union[MainProcess, _Mapping]]] = ..., omitted_members: _Optional[int] = ..., activity: _Optional[_Union[StackGroup.Activity, str]] = ..., still_s: _Optional[float] = ..., least_still_s: _Optional[float] = ..., site: _Optional[_Union[Site, _Mapping]] = ..., suspect: bool = ..., ranked: bool = ..., has_peers: bool = ..., importing: bool = ..., may_wait: bool = ..., in_peer_wait: bool = ..., in_device_wait: bool = ..., process: _Optional[_Union[_stack_pb2.ProcessStack, _Mapping]] = ..., children: _Optional[_Iterable[_Union[StackGroup.Relative, _Mapping]]] = ..., wrappers: _Optional[_Iterable[_Union[StackGroup.Relative, _Mapping]]] = ...) -> None: ...

class Stacks(_message.Message):
    __slots__ = ["groups", "profiles", "unread"]
    class Unread(_message.Message):
        __slots__ = ["host", "reason", "tasks"]
        HOST_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        host: str
        reason: str
        tasks: str
        def __init__(self, tasks: _Optional[str] = ..., host: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    PROFILES_FIELD_NUMBER: _ClassVar[int]
    UNREAD_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[StackGroup]
    profiles: _containers.RepeatedCompositeFieldContainer[Profile]
    unread: _containers.RepeatedCompositeFieldContainer[Stacks.Unread]
    def __init__(self, groups: _Optional[_Iterable[_Union[StackGroup, _Mapping]]] = ..., profiles: _Optional[_Iterable[_Union[Profile, _Mapping]]] = ..., unread: _Optional[_Iterable[_Union[Stacks.Unread, _Mapping]]] = ...) -> None: ...

class WaitHistory(_message.Message):
    __slots__ = ["samples", "shares"]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    samples: int
    shares: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, shares: _Optional[_Iterable[float]] = ..., samples: _Optional[int] = ...) -> None: ...
