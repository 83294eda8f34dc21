from muster.v1 import usage_pb2 as _usage_pb2
from muster.v1 import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AttemptTimes(_message.Message):
    __slots__ = ["attempt", "begun_at", "cause", "ended_at", "fault_at", "placed_at", "started_at", "stopped_at", "stopping_at", "time"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    BEGUN_AT_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    FAULT_AT_FIELD_NUMBER: _ClassVar[int]
    PLACED_AT_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STOPPED_AT_FIELD_NUMBER: _ClassVar[int]
    STOPPING_AT_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    begun_at: float
    cause: Verdict.Cause
    ended_at: float
    fault_at: float
    placed_at: float
    started_at: float
    stopped_at: float
    stopping_at: float
    time: TimeAccount
    def __init__(self, attempt: _Optional[int] = ..., begun_at: _Optional[float] = ..., placed_at: _Optional[float] = ..., started_at: _Optional[float] = ..., fault_at: _Optional[float] = ..., stopping_at: _Optional[float] = ..., stopped_at: _Optional[float] = ..., ended_at: _Optional[float] = ..., cause: _Optional[_Union[Verdict.Cause, str]] = ..., time: _Optional[_Union[TimeAccount, _Mapping]] = ...) -> None: ...

class ClusterSpec(_message.Message):
    __slots__ = ["roles"]
    class Entry(_message.Message):
        __slots__ = ["addresses", "kind", "role"]
        ADDRESSES_FIELD_NUMBER: _ClassVar[int]
        KIND_FIELD_NUMBER: _ClassVar[int]
        ROLE_FIELD_NUMBER: _ClassVar[int]
        addresses: _containers.RepeatedScalarFieldContainer[str]
        kind: Role.Kind
        role: str
        def __init__(self, role: _Optional[str] = ..., kind: _Optional[_Union[Role.Kind, str]] = ..., addresses: _Optional[_Iterable[str]] = ...) -> None: ...
    ROLES_FIELD_NUMBER: _ClassVar[int]
    roles: _containers.RepeatedCompositeFieldContainer[ClusterSpec.Entry]
    def __init__(self, roles: _Optional[_Iterable[_Union[ClusterSpec.Entry, _Mapping]]] = ...) -> None: ...

class Device(_message.Message):
    __slots__ = ["busy", "id", "model", "type", "unusable"]
    BUSY_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    UNUSABLE_FIELD_NUMBER: _ClassVar[int]
    busy: str
    id: str
    model: str
    type: str
    unusable: bool
    def __init__(self, type: _Optional[str] = ..., id: _Optional[str] = ..., model: _Optional[str] = ..., busy: _Optional[str] = ..., unusable: bool = ...) -> None: ...

class Exit(_message.Message):
    __slots__ = ["code", "detail", "error", "error_file", "induced", "killed_after_grace", "out_of_memory", "signal", "signal_relayed", "stderr_tail", "stdout_tail", "step"]
    class Step(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    CODE_FIELD_NUMBER: _ClassVar[int]
    COMMAND: Exit.Step
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    ERROR_FILE_FIELD_NUMBER: _ClassVar[int]
    FINALIZER: Exit.Step
    INDUCED_FIELD_NUMBER: _ClassVar[int]
    INIT: Exit.Step
    KILLED_AFTER_GRACE_FIELD_NUMBER: _ClassVar[int]
    OUT_OF_MEMORY_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_RELAYED_FIELD_NUMBER: _ClassVar[int]
    STDERR_TAIL_FIELD_NUMBER: _ClassVar[int]
    STDOUT_TAIL_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    code: int
    detail: str
    error: TaskError
    error_file: str
    induced: bool
    killed_after_grace: bool
    out_of_memory: str
    signal: int
    signal_relayed: bool
    stderr_tail: str
    stdout_tail: str
    step: Exit.Step
    def __init__(self, step: _Optional[_Union[Exit.Step, str]] = ..., code: _Optional[int] = ..., signal: _Optional[int] = ..., induced: bool = ..., detail: _Optional[str] = ..., out_of_memory: _Optional[str] = ..., stderr_tail: _Optional[str] = ..., error_file: _Optional[str] = ..., error: _Optional[_Union[TaskError, _Mapping]] = ..., stdout_tail: _Optional[str] = ..., killed_after_grace: bool = ..., signal_relayed: bool = ...) -> None: ...

class HostStatus(_message.Message):
    __slots__ = ["address", "error", "fault", "inventory", "last_heard_at", "login", "lost_at", "name", "node_rank", "pid", "registered_at", "slots", "state"]
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTIVE: HostStatus.State
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DISCONNECTED: HostStatus.State
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXPECTED: HostStatus.State
    FAULT_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    LAST_HEARD_AT_FIELD_NUMBER: _ClassVar[int]
    LEFT: HostStatus.State
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    LOST: HostStatus.State
    LOST_AT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODE_RANK_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    REGISTERED_AT_FIELD_NUMBER: _ClassVar[int]
    SICK: HostStatus.State
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    SPARE: HostStatus.State
    STATE_FIELD_NUMBER: _ClassVar[int]
    address: str
    error: str
    fault: str
    inventory: Inventory
    last_heard_at: float
    login: int
    lost_at: float
    name: str
    node_rank: int
    pid: int
    registered_at: float
    slots: int
    state: HostStatus.State
    def __init__(self, name: _Optional[str] = ..., state: _Optional[_Union[HostStatus.State, str]] = ..., address: _Optional[str] = ..., slots: _Optional[int] = ..., pid: _Optional[int] = ..., registered_at: _Optional[float] = ..., last_heard_at: _Optional[float] = ..., inventory: _Optional[_Union[Inventory, _Mapping]] = ..., error: _Optional[str] = ..., lost_at: _Optional[float] = ..., fault: _Optional[str] = ..., node_rank: _Optional[int] = ..., login: _Optional[int] = ...) -> None: ...

class Inventory(_message.Message):
    __slots__ = ["all_or_none", "busy_cpus", "cpus", "devices", "memory"]
    ALL_OR_NONE_FIELD_NUMBER: _ClassVar[int]
    BUSY_CPUS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    all_or_none: bool
    busy_cpus: _containers.RepeatedScalarFieldContainer[int]
    cpus: _containers.RepeatedScalarFieldContainer[int]
    devices: _containers.RepeatedCompositeFieldContainer[Device]
    memory: int
    def __init__(self, cpus: _Optional[_Iterable[int]] = ..., memory: _Optional[int] = ..., devices: _Optional[_Iterable[_Union[Device, _Mapping]]] = ..., busy_cpus: _Optional[_Iterable[int]] = ..., all_or_none: bool = ...) -> None: ...

class JobStatus(_message.Message):
    __slots__ = ["attempt", "attempt_at", "attempt_times", "counters", "created_at", "earlier_attempts", "ended_at", "hang", "host_list", "hosts", "id", "name", "notices", "now_at", "phase", "placed_at", "policy", "restart_at", "restarts", "run_id", "shape", "stored_at", "stragglers", "takeover", "takeover_at", "task_counts", "tasks", "tasks_registered", "tasks_wanted", "time", "urls", "usage", "user", "verdict", "waiting_for", "waits_for_resources"]
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class UrlsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ATTEMPT_AT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_TIMES_FIELD_NUMBER: _ClassVar[int]
    COUNTERS_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    EARLIER_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ENDED: JobStatus.Phase
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    GATHERING: JobStatus.Phase
    HANG_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    HOST_LIST_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INITIALIZING: JobStatus.Phase
    NAME_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    NOW_AT_FIELD_NUMBER: _ClassVar[int]
    PHASE_FIELD_NUMBER: _ClassVar[int]
    PLACED_AT_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    RESTART_AT_FIELD_NUMBER: _ClassVar[int]
    RUNNING: JobStatus.Phase
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STOPPING: JobStatus.Phase
    STORED_AT_FIELD_NUMBER: _ClassVar[int]
    STRAGGLERS_FIELD_NUMBER: _ClassVar[int]
    TAKEOVER_AT_FIELD_NUMBER: _ClassVar[int]
    TAKEOVER_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TASKS_REGISTERED_FIELD_NUMBER: _ClassVar[int]
    TASKS_WANTED_FIELD_NUMBER: _ClassVar[int]
    TASK_COUNTS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    URLS_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    WAITS_FOR_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    attempt_at: float
    attempt_times: _containers.RepeatedCompositeFieldContainer[AttemptTimes]
    counters: _usage_pb2.JobCounters
    created_at: float
    earlier_attempts: _containers.RepeatedCompositeFieldContainer[Verdict]
    ended_at: float
    hang: _watch_pb2.Hang
    host_list: str
    hosts: _containers.RepeatedCompositeFieldContainer[HostStatus]
    id: str
    name: str
    notices: _containers.RepeatedCompositeFieldContainer[Notice]
    now_at: float
    phase: JobStatus.Phase
    placed_at: float
    policy: Policy
    restart_at: float
    restarts: int
    run_id: str
    shape: Shape
    stored_at: float
    stragglers: str
    takeover: str
    takeover_at: float
    task_counts: _usage_pb2.TaskCounts
    tasks: _containers.RepeatedCompositeFieldContainer[TaskStatus]
    tasks_registered: int
    tasks_wanted: int
    time: TimeAccount
    urls: _containers.ScalarMap[str, str]
    usage: _usage_pb2.UsageHistory
    user: str
    verdict: Verdict
    waiting_for: str
    waits_for_resources: bool
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., run_id: _Optional[str] = ..., phase: _Optional[_Union[JobStatus.Phase, str]] = ..., attempt: _Optional[int] = ..., restarts: _Optional[int] = ..., shape: _Optional[_Union[Shape, _Mapping]] = ..., policy: _Optional[_Union[Policy, _Mapping]] = ..., created_at: _Optional[float] = ..., attempt_at: _Optional[float] = ..., placed_at: _Optional[float] = ..., ended_at: _Optional[float] = ..., now_at: _Optional[float] = ..., tasks_wanted: _Optional[int] = ..., tasks_registered: _Optional[int] = ..., waiting_for: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, _Mapping]] = ..., earlier_attempts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ..., notices: _Optional[_Iterable[_Union[Notice, _Mapping]]] = ..., urls: _Optional[_Mapping[str, str]] = ..., tasks: _Optional[_Iterable[_Union[TaskStatus, _Mapping]]] = ..., hosts: _Optional[_Iterable[_Union[HostStatus, _Mapping]]] = ..., hang: _Optional[_Union[_watch_pb2.Hang, _Mapping]] = ..., stragglers: _Optional[str] = ..., takeover: _Optional[str] = ..., takeover_at: _Optional[float] = ..., stored_at: _Optional[float] = ..., task_counts: _Optional[_Union[_usage_pb2.TaskCounts, _Mapping]] = ..., counters: _Optional[_Union[_usage_pb2.JobCounters, _Mapping]] = ..., usage: _Optional[_Union[_usage_pb2.UsageHistory, _Mapping]] = ..., user: _Optional[str] = ..., host_list: _Optional[str] = ..., waits_for_resources: bool = ..., time: _Optional[_Union[TimeAccount, _Mapping]] = ..., attempt_times: _Optional[_Iterable[_Union[AttemptTimes, _Mapping]]] = ..., restart_at: _Optional[float] = ...) -> None: ...

class Notice(_message.Message):
    __slots__ = ["at", "number", "text"]
    AT_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    at: float
    number: int
    text: str
    def __init__(self, number: _Optional[int] = ..., at: _Optional[float] = ..., text: _Optional[str] = ...) -> None: ...

class Policy(_message.Message):
    __slots__ = ["dry_run", "grace_s", "hang_timeout_s", "heartbeat_timeout_s", "log_limit", "max_restarts", "register_timeout_s", "restart_delay_s", "settle_s", "stall_timeout_s", "stdin_task", "wait_free_s"]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    GRACE_S_FIELD_NUMBER: _ClassVar[int]
    HANG_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    LOG_LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    REGISTER_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    RESTART_DELAY_S_FIELD_NUMBER: _ClassVar[int]
    SETTLE_S_FIELD_NUMBER: _ClassVar[int]
    STALL_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    STDIN_TASK_FIELD_NUMBER: _ClassVar[int]
    WAIT_FREE_S_FIELD_NUMBER: _ClassVar[int]
    dry_run: bool
    grace_s: float
    hang_timeout_s: float
    heartbeat_timeout_s: float
    log_limit: int
    max_restarts: int
    register_timeout_s: float
    restart_delay_s: float
    settle_s: float
    stall_timeout_s: float
    stdin_task: TaskId
    wait_free_s: float
    def __init__(self, max_restarts: _Optional[int] = ..., grace_s: _Optional[float] = ..., register_timeout_s: _Optional[float] = ..., heartbeat_timeout_s: _Optional[float] = ..., stall_timeout_s: _Optional[float] = ..., settle_s: _Optional[float] = ..., log_limit: _Optional[int] = ..., dry_run: bool = ..., stdin_task: _Optional[_Union[TaskId, _Mapping]] = ..., hang_timeout_s: _Optional[float] = ..., wait_free_s: _Optional[float] = ..., restart_delay_s: _Optional[float] = ...) -> None: ...

class Resources(_message.Message):
    __slots__ = ["cpus", "device_types", "devices", "memory", "shared_types"]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_TYPES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    SHARED_TYPES_FIELD_NUMBER: _ClassVar[int]
    cpus: int
    device_types: _containers.RepeatedScalarFieldContainer[str]
    devices: int
    memory: int
    shared_types: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, devices: _Optional[int] = ..., device_types: _Optional[_Iterable[str]] = ..., shared_types: _Optional[_Iterable[str]] = ..., cpus: _Optional[int] = ..., memory: _Optional[int] = ...) -> None: ...

class Role(_message.Message):
    __slots__ = ["count", "hosts", "kind", "linger_s", "min_count", "name", "ranked", "resources", "strategy"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Strategy(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    COUNT_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    LINGER_S_FIELD_NUMBER: _ClassVar[int]
    MIN_COUNT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PACK: Role.Strategy
    RANKED_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    SERVICE: Role.Kind
    SIDECAR: Role.Kind
    SPREAD: Role.Strategy
    STRATEGY_FIELD_NUMBER: _ClassVar[int]
    WORKER: Role.Kind
    count: int
    hosts: _containers.RepeatedScalarFieldContainer[str]
    kind: Role.Kind
    linger_s: float
    min_count: int
    name: str
    ranked: bool
    resources: Resources
    strategy: Role.Strategy
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., kind: _Optional[_Union[Role.Kind, str]] = ..., min_count: _Optional[int] = ..., ranked: bool = ..., linger_s: _Optional[float] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., hosts: _Optional[_Iterable[str]] = ..., strategy: _Optional[_Union[Role.Strategy, str]] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ["max_nodes", "min_nodes", "roles"]
    MAX_NODES_FIELD_NUMBER: _ClassVar[int]
    MIN_NODES_FIELD_NUMBER: _ClassVar[int]
    ROLES_FIELD_NUMBER: _ClassVar[int]
    max_nodes: int
    min_nodes: int
    roles: _containers.RepeatedCompositeFieldContainer[Role]
    def __init__(self, roles: _Optional[_Iterable[_Union[Role, _Mapping]]] = ..., min_nodes: _Optional[int] = ..., max_nodes: _Optional[int] = ...) -> None: ...

class TaskError(_message.Message):
    __slots__ = ["caught", "excerpt", "host_fault", "kind", "message", "named_ranks", "printed_at"]
    class Kind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    AFTER_PEER_ERROR: TaskError.Kind
    CAUGHT_FIELD_NUMBER: _ClassVar[int]
    COMMUNICATION: TaskError.Kind
    EXCERPT_FIELD_NUMBER: _ClassVar[int]
    HOST_FAULT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    LOST_PEER: TaskError.Kind
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NAMED_RANKS_FIELD_NUMBER: _ClassVar[int]
    NONE: TaskError.Kind
    OWN: TaskError.Kind
    PEER_TIMEOUT: TaskError.Kind
    PRINTED_AT_FIELD_NUMBER: _ClassVar[int]
    caught: bool
    excerpt: str
    host_fault: str
    kind: TaskError.Kind
    message: str
    named_ranks: _containers.RepeatedScalarFieldContainer[int]
    printed_at: float
    def __init__(self, kind: _Optional[_Union[TaskError.Kind, str]] = ..., message: _Optional[str] = ..., excerpt: _Optional[str] = ..., printed_at: _Optional[float] = ..., caught: bool = ..., named_ranks: _Optional[_Iterable[int]] = ..., host_fault: _Optional[str] = ...) -> None: ...

class TaskId(_message.Message):
    __slots__ = ["index", "role"]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    index: int
    role: str
    def __init__(self, role: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class TaskRange(_message.Message):
    __slots__ = ["first", "last", "role"]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    first: int
    last: int
    role: str
    def __init__(self, role: _Optional[str] = ..., first: _Optional[int] = ..., last: _Optional[int] = ...) -> None: ...

class TaskState(_message.Message):
    __slots__ = ["cpu_percent", "ended_s", "exit", "exited_s", "finalizer", "gpu_use", "memory", "no_progress", "phase", "pid", "problems", "ready_s", "running_s", "uncaught_error", "wait_history"]
    class Phase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    CPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    ENDED: TaskState.Phase
    ENDED_S_FIELD_NUMBER: _ClassVar[int]
    EXITED_S_FIELD_NUMBER: _ClassVar[int]
    EXIT_FIELD_NUMBER: _ClassVar[int]
    FINALIZER_FIELD_NUMBER: _ClassVar[int]
    FINALIZING: TaskState.Phase
    GPU_USE_FIELD_NUMBER: _ClassVar[int]
    INITIALIZING: TaskState.Phase
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    NO_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    PENDING: TaskState.Phase
    PHASE_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    PROBLEMS_FIELD_NUMBER: _ClassVar[int]
    READY: TaskState.Phase
    READY_S_FIELD_NUMBER: _ClassVar[int]
    RUNNING: TaskState.Phase
    RUNNING_S_FIELD_NUMBER: _ClassVar[int]
    UNCAUGHT_ERROR_FIELD_NUMBER: _ClassVar[int]
    WAIT_HISTORY_FIELD_NUMBER: _ClassVar[int]
    cpu_percent: float
    ended_s: float
    exit: Exit
    exited_s: float
    finalizer: Exit
    gpu_use: _usage_pb2.GpuUse
    memory: int
    no_progress: bool
    phase: TaskState.Phase
    pid: int
    problems: _containers.RepeatedScalarFieldContainer[str]
    ready_s: float
    running_s: float
    uncaught_error: TaskError
    wait_history: _watch_pb2.WaitHistory
    def __init__(self, phase: _Optional[_Union[TaskState.Phase, str]] = ..., pid: _Optional[int] = ..., exit: _Optional[_Union[Exit, _Mapping]] = ..., finalizer: _Optional[_Union[Exit, _Mapping]] = ..., problems: _Optional[_Iterable[str]] = ..., ready_s: _Optional[float] = ..., running_s: _Optional[float] = ..., exited_s: _Optional[float] = ..., ended_s: _Optional[float] = ..., cpu_percent: _Optional[float] = ..., memory: _Optional[int] = ..., no_progress: bool = ..., wait_history: _Optional[_Union[_watch_pb2.WaitHistory, _Mapping]] = ..., uncaught_error: _Optional[_Union[TaskError, _Mapping]] = ..., gpu_use: _Optional[_Union[_usage_pb2.GpuUse, _Mapping]] = ...) -> None: ...

class TaskStatus(_message.Message):
    __slots__ = ["address", "cpus", "devices", "evidence", "host", "host_index", "last_output_at", "lost", "rank", "state", "straggler", "task"]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    EVIDENCE_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    HOST_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_OUTPUT_AT_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STRAGGLER_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    address: str
    cpus: _containers.RepeatedScalarFieldContainer[int]
    devices: _containers.RepeatedScalarFieldContainer[str]
    evidence: str
    host: str
    host_index: int
    last_output_at: float
    lost: bool
    rank: int
    state: TaskState
    straggler: bool
    task: TaskId
    def __init__(self, task: _Optional[_Union[TaskId, _Mapping]] = ..., rank: _Optional[int] = ..., host: _Optional[str] = ..., host_index: _Optional[int] = ..., address: _Optional[str] = ..., state: _Optional[_Union[TaskState, _Mapping]] = ..., last_output_at: _Optional[float] = ..., lost: bool = ..., devices: _Optional[_Iterable[str]] = ..., cpus: _Optional[_Iterable[int]] = ..., straggler: bool = ..., evidence: _Optional[str] = ...) -> None: ...

class TimeAccount(_message.Message):
    __slots__ = ["detecting_s", "ending_s", "restarting_s", "running_s", "starting_s", "waiting_s"]
    DETECTING_S_FIELD_NUMBER: _ClassVar[int]
    ENDING_S_FIELD_NUMBER: _ClassVar[int]
    RESTARTING_S_FIELD_NUMBER: _ClassVar[int]
    RUNNING_S_FIELD_NUMBER: _ClassVar[int]
    STARTING_S_FIELD_NUMBER: _ClassVar[int]
    WAITING_S_FIELD_NUMBER: _ClassVar[int]
    detecting_s: float
    ending_s: float
    restarting_s: float
    running_s: float
    starting_s: float
    waiting_s: float
    def __init__(self, starting_s: _Optional[float] = ..., running_s: _Optional[float] = ..., detecting_s: _Optional[float] = ..., waiting_s: _Optional[float] = ..., restarting_s: _Optional[float] = ..., ending_s: _Optional[float] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ["attempt", "cause", "culprits", "exit_code", "fallen", "fallen_count", "notes", "result", "stacks", "summary", "suspects", "witness"]
    class Cause(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Result(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    CANNOT_PLACE: Verdict.Cause
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    CULPRITS_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    FAILED: Verdict.Result
    FALLEN_COUNT_FIELD_NUMBER: _ClassVar[int]
    FALLEN_FIELD_NUMBER: _ClassVar[int]
    FINALIZER_FAILED: Verdict.Cause
    HOST_LOST: Verdict.Cause
    HOST_SICK: Verdict.Cause
    HUNG: Verdict.Cause
    LAUNCH_FAILED: Verdict.Cause
    NONE: Verdict.Cause
    NOTES_FIELD_NUMBER: _ClassVar[int]
    PEER_LEFT: Verdict.Cause
    REGISTER_TIMEOUT: Verdict.Cause
    RESIZED: Verdict.Cause
    RESULT_FIELD_NUMBER: _ClassVar[int]
    RESULT_UNSPECIFIED: Verdict.Result
    SERVER_LOST: Verdict.Cause
    STACKS_FIELD_NUMBER: _ClassVar[int]
    STALLED: Verdict.Cause
    STOPPED: Verdict.Result
    STOP_REQUESTED: Verdict.Cause
    SUCCEEDED: Verdict.Result
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    TASK_FAILED: Verdict.Cause
    WITNESS_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    cause: Verdict.Cause
    culprits: _containers.RepeatedCompositeFieldContainer[TaskStatus]
    exit_code: int
    fallen: str
    fallen_count: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    result: Verdict.Result
    stacks: _watch_pb2.Stacks
    summary: str
    suspects: _containers.RepeatedCompositeFieldContainer[TaskStatus]
    witness: TaskStatus
    def __init__(self, result: _Optional[_Union[Verdict.Result, str]] = ..., cause: _Optional[_Union[Verdict.Cause, str]] = ..., exit_code: _Optional[int] = ..., attempt: _Optional[int] = ..., summary: _Optional[str] = ..., culprits: _Optional[_Iterable[_Union[TaskStatus, _Mapping]]] = ..., fallen: _Optional[str] = ..., fallen_count: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., stacks: _Optional[_Union[_watch_pb2.Stacks, _Mapping]] = ..., suspects: _Optional[_Iterable[_Union[TaskStatus, _Mapping]]] = ..., witness: _Optional[_Union[TaskStatus, _Mapping]] = ...) -> None: ...
