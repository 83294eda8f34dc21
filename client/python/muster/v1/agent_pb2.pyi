from muster.v1 import job_pb2 as _job_pb2
from muster.v1 import watch_pb2 as _watch_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AgentOrder(_message.Message):
    __slots__ = ["acknowledged", "attempt", "health_check", "input", "notices", "registered", "verdict", "waiting_for", "wanted"]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HEALTH_CHECK_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    NOTICES_FIELD_NUMBER: _ClassVar[int]
    REGISTERED_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WAITING_FOR_FIELD_NUMBER: _ClassVar[int]
    WANTED_FIELD_NUMBER: _ClassVar[int]
    acknowledged: int
    attempt: int
    health_check: int
    input: Input
    notices: _containers.RepeatedCompositeFieldContainer[_job_pb2.Notice]
    registered: RegisterResponse
    verdict: _job_pb2.Verdict
    waiting_for: str
    wanted: Wanted
    def __init__(self, registered: _Optional[_Union[RegisterResponse, _Mapping]] = ..., acknowledged: _Optional[int] = ..., wanted: _Optional[_Union[Wanted, _Mapping]] = ..., waiting_for: _Optional[str] = ..., notices: _Optional[_Iterable[_Union[_job_pb2.Notice, _Mapping]]] = ..., input: _Optional[_Union[Input, _Mapping]] = ..., verdict: _Optional[_Union[_job_pb2.Verdict, _Mapping]] = ..., attempt: _Optional[int] = ..., health_check: _Optional[int] = ...) -> None: ...

class AgentReport(_message.Message):
    __slots__ = ["attempt", "health", "input_offset", "inventory", "leaving_signal", "printing_slots", "probe_answers", "proposal", "register", "serial", "slots", "stop_job", "witnesses"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HEALTH_FIELD_NUMBER: _ClassVar[int]
    INPUT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    LEAVING_SIGNAL_FIELD_NUMBER: _ClassVar[int]
    PRINTING_SLOTS_FIELD_NUMBER: _ClassVar[int]
    PROBE_ANSWERS_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_FIELD_NUMBER: _ClassVar[int]
    REGISTER_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    STOP_JOB_FIELD_NUMBER: _ClassVar[int]
    WITNESSES_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    health: Health
    input_offset: int
    inventory: _job_pb2.Inventory
    leaving_signal: int
    printing_slots: _containers.RepeatedScalarFieldContainer[int]
    probe_answers: _containers.RepeatedCompositeFieldContainer[_watch_pb2.ProbeAnswer]
    proposal: int
    register: RegisterRequest
    serial: int
    slots: _containers.RepeatedCompositeFieldContainer[SlotReport]
    stop_job: bool
    witnesses: WitnessReport
    def __init__(self, register: _Optional[_Union[RegisterRequest, _Mapping]] = ..., serial: _Optional[int] = ..., attempt: _Optional[int] = ..., slots: _Optional[_Iterable[_Union[SlotReport, _Mapping]]] = ..., proposal: _Optional[int] = ..., inventory: _Optional[_Union[_job_pb2.Inventory, _Mapping]] = ..., leaving_signal: _Optional[int] = ..., stop_job: bool = ..., input_offset: _Optional[int] = ..., probe_answers: _Optional[_Iterable[_Union[_watch_pb2.ProbeAnswer, _Mapping]]] = ..., witnesses: _Optional[_Union[WitnessReport, _Mapping]] = ..., printing_slots: _Optional[_Iterable[int]] = ..., health: _Optional[_Union[Health, _Mapping]] = ...) -> None: ...

class Assignment(_message.Message):
    __slots__ = ["address", "cpus", "device_type", "devices", "local_rank", "rank", "reads_stdin", "role_size", "slot", "task", "want"]
    class Want(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ABANDON: Assignment.Want
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    DEVICE_TYPE_FIELD_NUMBER: _ClassVar[int]
    INIT: Assignment.Want
    KILL: Assignment.Want
    LOCAL_RANK_FIELD_NUMBER: _ClassVar[int]
    RANK_FIELD_NUMBER: _ClassVar[int]
    READS_STDIN_FIELD_NUMBER: _ClassVar[int]
    RESERVE: Assignment.Want
    ROLE_SIZE_FIELD_NUMBER: _ClassVar[int]
    RUN: Assignment.Want
    SLOT_FIELD_NUMBER: _ClassVar[int]
    STOP: Assignment.Want
    TASK_FIELD_NUMBER: _ClassVar[int]
    WANT_FIELD_NUMBER: _ClassVar[int]
    address: str
    cpus: _containers.RepeatedScalarFieldContainer[int]
    device_type: str
    devices: _containers.RepeatedScalarFieldContainer[str]
    local_rank: int
    rank: int
    reads_stdin: bool
    role_size: int
    slot: int
    task: _job_pb2.TaskId
    want: Assignment.Want
    def __init__(self, slot: _Optional[int] = ..., task: _Optional[_Union[_job_pb2.TaskId, _Mapping]] = ..., address: _Optional[str] = ..., rank: _Optional[int] = ..., local_rank: _Optional[int] = ..., role_size: _Optional[int] = ..., devices: _Optional[_Iterable[str]] = ..., device_type: _Optional[str] = ..., cpus: _Optional[_Iterable[int]] = ..., want: _Optional[_Union[Assignment.Want, str]] = ..., reads_stdin: bool = ...) -> None: ...

class GetClusterSpecRequest(_message.Message):
    __slots__ = ["agent_id", "attempt", "job", "timeout_s", "whole"]
    AGENT_ID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    agent_id: str
    attempt: int
    job: str
    timeout_s: float
    whole: bool
    def __init__(self, job: _Optional[str] = ..., attempt: _Optional[int] = ..., agent_id: _Optional[str] = ..., whole: bool = ..., timeout_s: _Optional[float] = ...) -> None: ...

class GetClusterSpecResponse(_message.Message):
    __slots__ = ["attempt", "job_id", "placement", "spec"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    job_id: str
    placement: Placement
    spec: _job_pb2.ClusterSpec
    def __init__(self, job_id: _Optional[str] = ..., attempt: _Optional[int] = ..., placement: _Optional[_Union[Placement, _Mapping]] = ..., spec: _Optional[_Union[_job_pb2.ClusterSpec, _Mapping]] = ...) -> None: ...

class Health(_message.Message):
    __slots__ = ["check", "fault", "unfit"]
    CHECK_FIELD_NUMBER: _ClassVar[int]
    FAULT_FIELD_NUMBER: _ClassVar[int]
    UNFIT_FIELD_NUMBER: _ClassVar[int]
    check: int
    fault: str
    unfit: bool
    def __init__(self, check: _Optional[int] = ..., fault: _Optional[str] = ..., unfit: bool = ...) -> None: ...

class Input(_message.Message):
    __slots__ = ["data", "end", "offset"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    end: bool
    offset: int
    def __init__(self, offset: _Optional[int] = ..., data: _Optional[bytes] = ..., end: bool = ...) -> None: ...

class LeaveRequest(_message.Message):
    __slots__ = ["agent_id", "exit_code", "job", "message"]
    AGENT_ID_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    agent_id: str
    exit_code: int
    job: str
    message: str
    def __init__(self, job: _Optional[str] = ..., agent_id: _Optional[str] = ..., exit_code: _Optional[int] = ..., message: _Optional[str] = ...) -> None: ...

class LeaveResponse(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Offer(_message.Message):
    __slots__ = ["host", "inventory", "master_port", "name", "node_group", "node_rank", "server_host", "slots"]
    HOST_FIELD_NUMBER: _ClassVar[int]
    INVENTORY_FIELD_NUMBER: _ClassVar[int]
    MASTER_PORT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NODE_GROUP_FIELD_NUMBER: _ClassVar[int]
    NODE_RANK_FIELD_NUMBER: _ClassVar[int]
    SERVER_HOST_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    host: str
    inventory: _job_pb2.Inventory
    master_port: int
    name: str
    node_group: str
    node_rank: int
    server_host: str
    slots: _containers.RepeatedCompositeFieldContainer[Slot]
    def __init__(self, name: _Optional[str] = ..., host: _Optional[str] = ..., slots: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., master_port: _Optional[int] = ..., node_rank: _Optional[int] = ..., inventory: _Optional[_Union[_job_pb2.Inventory, _Mapping]] = ..., server_host: _Optional[str] = ..., node_group: _Optional[str] = ...) -> None: ...

class Placement(_message.Message):
    __slots__ = ["assignments", "host", "local_world_size", "master_host", "master_port", "node_list", "node_rank", "num_nodes", "one_task_a_node", "tasks_per_node", "world_size"]
    ASSIGNMENTS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    LOCAL_WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    MASTER_HOST_FIELD_NUMBER: _ClassVar[int]
    MASTER_PORT_FIELD_NUMBER: _ClassVar[int]
    NODE_LIST_FIELD_NUMBER: _ClassVar[int]
    NODE_RANK_FIELD_NUMBER: _ClassVar[int]
    NUM_NODES_FIELD_NUMBER: _ClassVar[int]
    ONE_TASK_A_NODE_FIELD_NUMBER: _ClassVar[int]
    TASKS_PER_NODE_FIELD_NUMBER: _ClassVar[int]
    WORLD_SIZE_FIELD_NUMBER: _ClassVar[int]
    assignments: _containers.RepeatedCompositeFieldContainer[Assignment]
    host: str
    local_world_size: int
    master_host: str
    master_port: int
    node_list: str
    node_rank: int
    num_nodes: int
    one_task_a_node: bool
    tasks_per_node: str
    world_size: int
    def __init__(self, host: _Optional[str] = ..., assignments: _Optional[_Iterable[_Union[Assignment, _Mapping]]] = ..., master_host: _Optional[str] = ..., master_port: _Optional[int] = ..., world_size: _Optional[int] = ..., local_world_size: _Optional[int] = ..., node_rank: _Optional[int] = ..., num_nodes: _Optional[int] = ..., one_task_a_node: bool = ..., node_list: _Optional[str] = ..., tasks_per_node: _Optional[str] = ...) -> None: ...

class RegisterRequest(_message.Message):
    __slots__ = ["agent_id", "has_health_command", "has_init", "health_timeout_s", "job", "lease_s", "login", "offer", "pid", "policy", "protocol", "run_id", "shape", "user", "wants_node_list", "wants_spec", "window_s", "witness"]
    AGENT_ID_FIELD_NUMBER: _ClassVar[int]
    HAS_HEALTH_COMMAND_FIELD_NUMBER: _ClassVar[int]
    HAS_INIT_FIELD_NUMBER: _ClassVar[int]
    HEALTH_TIMEOUT_S_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_S_FIELD_NUMBER: _ClassVar[int]
    LOGIN_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    WANTS_NODE_LIST_FIELD_NUMBER: _ClassVar[int]
    WANTS_SPEC_FIELD_NUMBER: _ClassVar[int]
    WINDOW_S_FIELD_NUMBER: _ClassVar[int]
    WITNESS_FIELD_NUMBER: _ClassVar[int]
    agent_id: str
    has_health_command: bool
    has_init: bool
    health_timeout_s: float
    job: str
    lease_s: float
    login: int
    offer: Offer
    pid: int
    policy: _job_pb2.Policy
    protocol: int
    run_id: str
    shape: _job_pb2.Shape
    user: str
    wants_node_list: bool
    wants_spec: bool
    window_s: float
    witness: WitnessEndpoint
    def __init__(self, protocol: _Optional[int] = ..., job: _Optional[str] = ..., run_id: _Optional[str] = ..., agent_id: _Optional[str] = ..., shape: _Optional[_Union[_job_pb2.Shape, _Mapping]] = ..., policy: _Optional[_Union[_job_pb2.Policy, _Mapping]] = ..., offer: _Optional[_Union[Offer, _Mapping]] = ..., user: _Optional[str] = ..., lease_s: _Optional[float] = ..., window_s: _Optional[float] = ..., has_init: bool = ..., wants_spec: bool = ..., pid: _Optional[int] = ..., wants_node_list: bool = ..., witness: _Optional[_Union[WitnessEndpoint, _Mapping]] = ..., health_timeout_s: _Optional[float] = ..., has_health_command: bool = ..., login: _Optional[int] = ...) -> None: ...

class RegisterResponse(_message.Message):
    __slots__ = ["attempt", "durable", "heartbeat_s", "job_id", "job_name", "policy", "shape", "verdict", "window_s"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DURABLE_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_S_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_NAME_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    WINDOW_S_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    durable: bool
    heartbeat_s: float
    job_id: str
    job_name: str
    policy: _job_pb2.Policy
    shape: _job_pb2.Shape
    verdict: _job_pb2.Verdict
    window_s: float
    def __init__(self, job_id: _Optional[str] = ..., job_name: _Optional[str] = ..., attempt: _Optional[int] = ..., shape: _Optional[_Union[_job_pb2.Shape, _Mapping]] = ..., policy: _Optional[_Union[_job_pb2.Policy, _Mapping]] = ..., durable: bool = ..., window_s: _Optional[float] = ..., heartbeat_s: _Optional[float] = ..., verdict: _Optional[_Union[_job_pb2.Verdict, _Mapping]] = ...) -> None: ...

class SignalOrder(_message.Message):
    __slots__ = ["id", "signal", "tasks"]
    ID_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    id: str
    signal: int
    tasks: _containers.RepeatedCompositeFieldContainer[_job_pb2.TaskRange]
    def __init__(self, id: _Optional[str] = ..., signal: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[_job_pb2.TaskRange, _Mapping]]] = ...) -> None: ...

class Slot(_message.Message):
    __slots__ = ["index", "port", "role"]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    ROLE_FIELD_NUMBER: _ClassVar[int]
    index: int
    port: int
    role: str
    def __init__(self, port: _Optional[int] = ..., role: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class SlotReport(_message.Message):
    __slots__ = ["slot", "state"]
    SLOT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    slot: int
    state: _job_pb2.TaskState
    def __init__(self, slot: _Optional[int] = ..., state: _Optional[_Union[_job_pb2.TaskState, _Mapping]] = ...) -> None: ...

class Wanted(_message.Message):
    __slots__ = ["attempt", "placement", "probes", "proposal", "restarts", "signals", "spec", "stop_signal", "witnesses"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    PLACEMENT_FIELD_NUMBER: _ClassVar[int]
    PROBES_FIELD_NUMBER: _ClassVar[int]
    PROPOSAL_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    SIGNALS_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    STOP_SIGNAL_FIELD_NUMBER: _ClassVar[int]
    WITNESSES_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    placement: Placement
    probes: _containers.RepeatedCompositeFieldContainer[_watch_pb2.Probe]
    proposal: int
    restarts: int
    signals: _containers.RepeatedCompositeFieldContainer[SignalOrder]
    spec: _job_pb2.ClusterSpec
    stop_signal: int
    witnesses: Witnesses
    def __init__(self, attempt: _Optional[int] = ..., restarts: _Optional[int] = ..., placement: _Optional[_Union[Placement, _Mapping]] = ..., proposal: _Optional[int] = ..., stop_signal: _Optional[int] = ..., signals: _Optional[_Iterable[_Union[SignalOrder, _Mapping]]] = ..., spec: _Optional[_Union[_job_pb2.ClusterSpec, _Mapping]] = ..., probes: _Optional[_Iterable[_Union[_watch_pb2.Probe, _Mapping]]] = ..., witnesses: _Optional[_Union[Witnesses, _Mapping]] = ...) -> None: ...

class WitnessEndpoint(_message.Message):
    __slots__ = ["key", "port"]
    KEY_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    key: bytes
    port: int
    def __init__(self, port: _Optional[int] = ..., key: _Optional[bytes] = ...) -> None: ...

class WitnessMessage(_message.Message):
    __slots__ = ["answer", "attempt", "host", "serial"]
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    SERIAL_FIELD_NUMBER: _ClassVar[int]
    answer: bool
    attempt: int
    host: int
    serial: int
    def __init__(self, host: _Optional[int] = ..., attempt: _Optional[int] = ..., serial: _Optional[int] = ..., answer: bool = ...) -> None: ...

class WitnessReport(_message.Message):
    __slots__ = ["attempt", "dismissed", "promised"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    DISMISSED_FIELD_NUMBER: _ClassVar[int]
    PROMISED_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    dismissed: _containers.RepeatedScalarFieldContainer[int]
    promised: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, attempt: _Optional[int] = ..., promised: _Optional[_Iterable[int]] = ..., dismissed: _Optional[_Iterable[int]] = ...) -> None: ...

class Witnesses(_message.Message):
    __slots__ = ["dismiss", "host", "wants_promise", "witnesses"]
    class Witness(_message.Message):
        __slots__ = ["address", "host", "key"]
        ADDRESS_FIELD_NUMBER: _ClassVar[int]
        HOST_FIELD_NUMBER: _ClassVar[int]
        KEY_FIELD_NUMBER: _ClassVar[int]
        address: str
        host: int
        key: bytes
        def __init__(self, host: _Optional[int] = ..., address: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...
    DISMISS_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    WANTS_PROMISE_FIELD_NUMBER: _ClassVar[int]
    WITNESSES_FIELD_NUMBER: _ClassVar[int]
    dismiss: _containers.RepeatedScalarFieldContainer[int]
    host: int
    wants_promise: bool
    witnesses: _containers.RepeatedCompositeFieldContainer[Witnesses.Witness]
    def __init__(self, host: _Optional[int] = ..., witnesses: _Optional[_Iterable[_Union[Witnesses.Witness, _Mapping]]] = ..., wants_promise: bool = ..., dismiss: _Optional[_Iterable[int]] = ...) -> None: ...
