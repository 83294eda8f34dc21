from muster.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Event(_message.Message):
    __slots__ = ["agent_disconnected", "agent_left", "agent_reconnected", "agent_refused", "agent_registered", "at", "attempt", "attempt_ended", "attempt_started", "attempt_stopping", "devices_refused", "devices_requested", "host_lost", "job_created", "job_ended", "job_id", "job_removed", "job_restored", "notice", "omitted", "placed", "signal_requested", "still_gathering", "stop_requested", "tasks_exited"]
    class AgentDisconnected(_message.Message):
        __slots__ = ["host"]
        HOST_FIELD_NUMBER: _ClassVar[int]
        host: Event.Host
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ...) -> None: ...
    class AgentLeft(_message.Message):
        __slots__ = ["host", "reason"]
        HOST_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        host: Event.Host
        reason: str
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ..., reason: _Optional[str] = ...) -> None: ...
    class AgentReconnected(_message.Message):
        __slots__ = ["host", "was_lost"]
        HOST_FIELD_NUMBER: _ClassVar[int]
        WAS_LOST_FIELD_NUMBER: _ClassVar[int]
        host: Event.Host
        was_lost: bool
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ..., was_lost: bool = ...) -> None: ...
    class AgentRefused(_message.Message):
        __slots__ = ["name", "reason"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        name: str
        reason: str
        def __init__(self, name: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...
    class AgentRegistered(_message.Message):
        __slots__ = ["address", "has_control_stream", "host", "pid", "slots"]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        HAS_CONTROL_STREAM_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        PID_FIELD_NUMBER: _ClassVar[int]
        SLOTS_FIELD_NUMBER: _ClassVar[int]
        address: str
        has_control_stream: bool
        host: Event.Host
        pid: int
        slots: int
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ..., address: _Optional[str] = ..., slots: _Optional[int] = ..., pid: _Optional[int] = ..., has_control_stream: bool = ...) -> None: ...
    class AttemptEnded(_message.Message):
        __slots__ = ["reason", "restart", "verdict"]
        REASON_FIELD_NUMBER: _ClassVar[int]
        RESTART_FIELD_NUMBER: _ClassVar[int]
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        reason: str
        restart: bool
        verdict: _job_pb2.Verdict
        def __init__(self, verdict: _Optional[_Union[_job_pb2.Verdict, _Mapping]] = ..., restart: bool = ..., reason: _Optional[str] = ...) -> None: ...
    class AttemptStarted(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    class AttemptStopping(_message.Message):
        __slots__ = ["reason"]
        REASON_FIELD_NUMBER: _ClassVar[int]
        reason: str
        def __init__(self, reason: _Optional[str] = ...) -> None: ...
    class DevicesRefused(_message.Message):
        __slots__ = ["host"]
        HOST_FIELD_NUMBER: _ClassVar[int]
        host: Event.Host
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ...) -> None: ...
    class DevicesRequested(_message.Message):
        __slots__ = ["agents"]
        AGENTS_FIELD_NUMBER: _ClassVar[int]
        agents: int
        def __init__(self, agents: _Optional[int] = ...) -> None: ...
    class Host(_message.Message):
        __slots__ = ["index", "name"]
        INDEX_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        index: int
        name: str
        def __init__(self, name: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
    class HostLost(_message.Message):
        __slots__ = ["cause", "error", "host", "last_heard_at", "timeout_s"]
        class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
            __slots__ = []
        CAUSE_FIELD_NUMBER: _ClassVar[int]
        CAUSE_UNSPECIFIED: Event.HostLost.Cause
        DISCONNECTED: Event.HostLost.Cause
        ERROR_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        LAST_HEARD_AT_FIELD_NUMBER: _ClassVar[int]
        NOT_RENEWED: Event.HostLost.Cause
        REPORTED_BY_LAUNCHER: Event.HostLost.Cause
        SILENT: Event.HostLost.Cause
        TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
        cause: Event.HostLost.Cause
        error: str
        host: Event.Host
        last_heard_at: float
        timeout_s: float
        def __init__(self, host: _Optional[_Union[Event.Host, _Mapping]] = ..., cause: _Optional[_Union[Event.HostLost.Cause, str]] = ..., last_heard_at: _Optional[float] = ..., timeout_s: _Optional[float] = ..., error: _Optional[str] = ...) -> None: ...
    class JobCreated(_message.Message):
        __slots__ = ["expected_hosts", "name", "policy", "run_id", "shape"]
        EXPECTED_HOSTS_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        POLICY_FIELD_NUMBER: _ClassVar[int]
        RUN_ID_FIELD_NUMBER: _ClassVar[int]
        SHAPE_FIELD_NUMBER: _ClassVar[int]
        expected_hosts: int
        name: str
        policy: _job_pb2.Policy
        run_id: str
        shape: _job_pb2.Shape
        def __init__(self, name: _Optional[str] = ..., run_id: _Optional[str] = ..., shape: _Optional[_Union[_job_pb2.Shape, _Mapping]] = ..., policy: _Optional[_Union[_job_pb2.Policy, _Mapping]] = ..., expected_hosts: _Optional[int] = ...) -> None: ...
    class JobEnded(_message.Message):
        __slots__ = ["verdict"]
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        verdict: _job_pb2.Verdict
        def __init__(self, verdict: _Optional[_Union[_job_pb2.Verdict, _Mapping]] = ...) -> None: ...
    class JobRemoved(_message.Message):
        __slots__ = []
        def __init__(self) -> None: ...
    class JobRestored(_message.Message):
        __slots__ = ["phase"]
        PHASE_FIELD_NUMBER: _ClassVar[int]
        phase: _job_pb2.JobStatus.Phase
        def __init__(self, phase: _Optional[_Union[_job_pb2.JobStatus.Phase, str]] = ...) -> None: ...
    class Omitted(_message.Message):
        __slots__ = ["count", "kind"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        count: int
        kind: str
        def __init__(self, kind: _Optional[str] = ..., count: _Optional[int] = ...) -> None: ...
    class Placed(_message.Message):
        __slots__ = ["hosts", "tasks"]
        HOSTS_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        hosts: int
        tasks: int
        def __init__(self, tasks: _Optional[int] = ..., hosts: _Optional[int] = ...) -> None: ...
    class SignalRequested(_message.Message):
        __slots__ = ["signal", "tasks"]
        SIGNAL_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        signal: int
        tasks: str
        def __init__(self, signal: _Optional[int] = ..., tasks: _Optional[str] = ...) -> None: ...
    class StillGathering(_message.Message):
        __slots__ = ["obstacle", "waiting_for"]
        OBSTACLE_FIELD_NUMBER: _ClassVar[int]
        WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
        obstacle: str
        waiting_for: str
        def __init__(self, waiting_for: _Optional[str] = ..., obstacle: _Optional[str] = ...) -> None: ...
    class StopRequested(_message.Message):
        __slots__ = ["kill", "reason", "signal"]
        KILL_FIELD_NUMBER: _ClassVar[int]
        REASON_FIELD_NUMBER: _ClassVar[int]
        SIGNAL_FIELD_NUMBER: _ClassVar[int]
        kill: bool
        reason: str
        signal: int
        def __init__(self, signal: _Optional[int] = ..., kill: bool = ..., reason: _Optional[str] = ...) -> None: ...
    class TasksExited(_message.Message):
        __slots__ = ["count", "exit", "host", "ordered_signal", "tasks"]
        COUNT_FIELD_NUMBER: _ClassVar[int]
        EXIT_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        ORDERED_SIGNAL_FIELD_NUMBER: _ClassVar[int]
        TASKS_FIELD_NUMBER: _ClassVar[int]
        count: int
        exit: _job_pb2.Exit
        host: Event.Host
        ordered_signal: int
        tasks: str
        def __init__(self, tasks: _Optional[str] = ..., count: _Optional[int] = ..., host: _Optional[_Union[Event.Host, _Mapping]] = ..., exit: _Optional[_Union[_job_pb2.Exit, _Mapping]] = ..., ordered_signal: _Optional[int] = ...) -> None: ...
    AGENT_DISCONNECTED_FIELD_NUMBER: _ClassVar[int]
    AGENT_LEFT_FIELD_NUMBER: _ClassVar[int]
    AGENT_RECONNECTED_FIELD_NUMBER: _ClassVar[int]
    AGENT_REFUSED_FIELD_NUMBER: _ClassVar[int]
    AGENT_REGISTERED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_ENDED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_STARTED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_STOPPING_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    DEVICES_REFUSED_FIELD_NUMBER: _ClassVar[int]
    DEVICES_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    HOST_LOST_FIELD_NUMBER: _ClassVar[int]
    JOB_CREATED_FIELD_NUMBER: _ClassVar[int]
    JOB_ENDED_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_REMOVED_FIELD_NUMBER: _ClassVar[int]
    JOB_RESTORED_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    OMITTED_FIELD_NUMBER: _ClassVar[int]
    PLACED_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    STILL_GATHERING_FIELD_NUMBER: _ClassVar[int]
    STOP_REQUESTED_FIELD_NUMBER: _ClassVar[int]
    TASKS_EXITED_FIELD_NUMBER: _ClassVar[int]
    agent_disconnected: Event.AgentDisconnected
    agent_left: Event.AgentLeft
    agent_reconnected: Event.AgentReconnected
    agent_refused: Event.AgentRefused
    agent_registered: Event.AgentRegistered
    at: float
    attempt: int
    attempt_ended: Event.AttemptEnded
    attempt_started: Event.AttemptStarted
    attempt_stopping: Event.AttemptStopping
    devices_refused: Event.DevicesRefused
    devices_requested: Event.DevicesRequested
    host_lost: Event.HostLost
    job_created: Event.JobCreated
    job_ended: Event.JobEnded
    job_id: str
    job_removed: Event.JobRemoved
    job_restored: Event.JobRestored
    notice: _job_pb2.Notice
    omitted: Event.Omitted
    placed: Event.Placed
    signal_requested: Event.SignalRequested
    still_gathering: Event.StillGathering
    stop_requested: Event.StopRequested
    tasks_exited: Event.TasksExited
    def __init__(self, at: _Optional[float] = ..., job_id: _Optional[str] = ..., attempt: _Optional[int] = ..., job_created: _Optional[_Union[Event.JobCreated, _Mapping]] = ..., job_restored: _Optional[_Union[Event.JobRestored, _Mapping]] = ..., agent_registered: _Optional[_Union[Event.AgentRegistered, _Mapping]] = ..., agent_reconnected: _Optional[_Union[Event.AgentReconnected, _Mapping]] = ..., agent_disconnected: _Optional[_Union[Event.AgentDisconnected, _Mapping]] = ..., agent_refused: _Optional[_Union[Event.AgentRefused, _Mapping]] = ..., agent_left: _Optional[_Union[Event.AgentLeft, _Mapping]] = ..., host_lost: _Optional[_Union[Event.HostLost, _Mapping]] = ..., still_gathering: _Optional[_Union[Event.StillGathering, _Mapping]] = ..., devices_requested: _Optional[_Union[Event.DevicesRequested, _Mapping]] = ..., devices_refused: _Optional[_Union[Event.DevicesRefused, _Mapping]] = ..., placed: _Optional[_Union[Event.Placed, _Mapping]] = ..., attempt_started: _Optional[_Union[Event.AttemptStarted, _Mapping]] = ..., tasks_exited: _Optional[_Union[Event.TasksExited, _Mapping]] = ..., stop_requested: _Optional[_Union[Event.StopRequested, _Mapping]] = ..., signal_requested: _Optional[_Union[Event.SignalRequested, _Mapping]] = ..., attempt_stopping: _Optional[_Union[Event.AttemptStopping, _Mapping]] = ..., attempt_ended: _Optional[_Union[Event.AttemptEnded, _Mapping]] = ..., notice: _Optional[_Union[_job_pb2.Notice, _Mapping]] = ..., job_ended: _Optional[_Union[Event.JobEnded, _Mapping]] = ..., job_removed: _Optional[_Union[Event.JobRemoved, _Mapping]] = ..., omitted: _Optional[_Union[Event.Omitted, _Mapping]] = ...) -> None: ...
