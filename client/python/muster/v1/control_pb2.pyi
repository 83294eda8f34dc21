from muster.v1 import agent_pb2 as _agent_pb2
from muster.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class CreateJobRequest(_message.Message):
    __slots__ = ["hosts", "id", "launcher_id", "name", "policy", "run_id", "shape", "user"]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LAUNCHER_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    hosts: _containers.RepeatedCompositeFieldContainer[ExpectedHost]
    id: str
    launcher_id: str
    name: str
    policy: _job_pb2.Policy
    run_id: str
    shape: _job_pb2.Shape
    user: str
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., run_id: _Optional[str] = ..., launcher_id: _Optional[str] = ..., shape: _Optional[_Union[_job_pb2.Shape, _Mapping]] = ..., policy: _Optional[_Union[_job_pb2.Policy, _Mapping]] = ..., hosts: _Optional[_Iterable[_Union[ExpectedHost, _Mapping]]] = ..., user: _Optional[str] = ...) -> None: ...

class CreateJobResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ExpectedHost(_message.Message):
    __slots__ = ["name", "slots", "spare"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SPARE_FIELD_NUMBER: _ClassVar[int]
    name: str
    slots: int
    spare: bool
    def __init__(self, name: _Optional[str] = ..., slots: _Optional[int] = ..., spare: bool = ...) -> None: ...

class GetJobRequest(_message.Message):
    __slots__ = ["brief", "job"]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    brief: bool
    job: str
    def __init__(self, job: _Optional[str] = ..., brief: bool = ...) -> None: ...

class GetStacksRequest(_message.Message):
    __slots__ = ["answer_within_s", "job", "native", "sample_s", "tasks"]
    ANSWER_WITHIN_S_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NATIVE_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_S_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    answer_within_s: float
    job: str
    native: bool
    sample_s: float
    tasks: _containers.RepeatedCompositeFieldContainer[_job_pb2.TaskRange]
    def __init__(self, job: _Optional[str] = ..., tasks: _Optional[_Iterable[_Union[_job_pb2.TaskRange, _Mapping]]] = ..., native: bool = ..., sample_s: _Optional[float] = ..., answer_within_s: _Optional[float] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ["only_live"]
    ONLY_LIVE_FIELD_NUMBER: _ClassVar[int]
    only_live: bool
    def __init__(self, only_live: bool = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ["jobs"]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_job_pb2.JobStatus]
    def __init__(self, jobs: _Optional[_Iterable[_Union[_job_pb2.JobStatus, _Mapping]]] = ...) -> None: ...

class RemoveJobRequest(_message.Message):
    __slots__ = ["job"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...

class RemoveJobResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class ReportHostRequest(_message.Message):
    __slots__ = ["agent_dead", "error", "job", "login", "node_rank"]
    AGENT_DEAD_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    NODE_RANK_FIELD_NUMBER: _ClassVar[int]
    agent_dead: bool
    error: str
    job: str
    login: int
    node_rank: int
    def __init__(self, job: _Optional[str] = ..., node_rank: _Optional[int] = ..., error: _Optional[str] = ..., agent_dead: bool = ..., login: _Optional[int] = ...) -> None: ...

class ReportHostResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class RevokeTicketRequest(_message.Message):
    __slots__ = ["id"]
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class RevokeTicketResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class SendInputRequest(_message.Message):
    __slots__ = ["input", "job", "launcher_id"]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LAUNCHER_ID_FIELD_NUMBER: _ClassVar[int]
    input: _agent_pb2.Input
    job: str
    launcher_id: str
    def __init__(self, job: _Optional[str] = ..., launcher_id: _Optional[str] = ..., input: _Optional[_Union[_agent_pb2.Input, _Mapping]] = ...) -> None: ...

class SendInputResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class SignalJobRequest(_message.Message):
    __slots__ = ["job", "request_id", "signal", "tasks"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    job: str
    request_id: str
    signal: int
    tasks: _containers.RepeatedCompositeFieldContainer[_job_pb2.TaskRange]
    def __init__(self, job: _Optional[str] = ..., request_id: _Optional[str] = ..., signal: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[_job_pb2.TaskRange, _Mapping]]] = ...) -> None: ...

class SignalJobResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class StopJobRequest(_message.Message):
    __slots__ = ["force", "job", "reason", "signal"]
    class Force(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ABANDON: StopJobRequest.Force
    FORCE_FIELD_NUMBER: _ClassVar[int]
    GRACEFUL: StopJobRequest.Force
    JOB_FIELD_NUMBER: _ClassVar[int]
    KILL: StopJobRequest.Force
    REASON_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    force: StopJobRequest.Force
    job: str
    reason: str
    signal: int
    def __init__(self, job: _Optional[str] = ..., signal: _Optional[int] = ..., force: _Optional[_Union[StopJobRequest.Force, str]] = ..., reason: _Optional[str] = ...) -> None: ...

class StopJobResponse(_message.Message):
    __slots__ = ["job_id"]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    job_id: str
    def __init__(self, job_id: _Optional[str] = ...) -> None: ...

class WatchJobRequest(_message.Message):
    __slots__ = ["job"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    job: str
    def __init__(self, job: _Optional[str] = ...) -> None: ...
