from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetServerStatsRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GpuUse(_message.Message):
    __slots__ = ["memory", "percent"]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    PERCENT_FIELD_NUMBER: _ClassVar[int]
    memory: int
    percent: float
    def __init__(self, percent: _Optional[float] = ..., memory: _Optional[int] = ...) -> None: ...

class JobCounters(_message.Message):
    __slots__ = ["hangs", "hosts_lost", "log_bytes"]
    HANGS_FIELD_NUMBER: _ClassVar[int]
    HOSTS_LOST_FIELD_NUMBER: _ClassVar[int]
    LOG_BYTES_FIELD_NUMBER: _ClassVar[int]
    hangs: int
    hosts_lost: int
    log_bytes: int
    def __init__(self, hosts_lost: _Optional[int] = ..., hangs: _Optional[int] = ..., log_bytes: _Optional[int] = ...) -> None: ...

class ServerStats(_message.Message):
    __slots__ = ["bucket_bounds_s", "instance", "latencies", "memory", "standing"]
    class Latency(_message.Message):
        __slots__ = ["buckets", "method", "total_s"]
        BUCKETS_FIELD_NUMBER: _ClassVar[int]
        METHOD_FIELD_NUMBER: _ClassVar[int]
        TOTAL_S_FIELD_NUMBER: _ClassVar[int]
        buckets: _containers.RepeatedScalarFieldContainer[int]
        method: str
        total_s: float
        def __init__(self, method: _Optional[str] = ..., buckets: _Optional[_Iterable[int]] = ..., total_s: _Optional[float] = ...) -> None: ...
    BUCKET_BOUNDS_S_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    LATENCIES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    bucket_bounds_s: _containers.RepeatedScalarFieldContainer[float]
    instance: str
    latencies: _containers.RepeatedCompositeFieldContainer[ServerStats.Latency]
    memory: int
    standing: bool
    def __init__(self, instance: _Optional[str] = ..., standing: bool = ..., memory: _Optional[int] = ..., bucket_bounds_s: _Optional[_Iterable[float]] = ..., latencies: _Optional[_Iterable[_Union[ServerStats.Latency, _Mapping]]] = ...) -> None: ...

class TaskCounts(_message.Message):
    __slots__ = ["ended", "finalizing", "no_progress", "running", "starting"]
    ENDED_FIELD_NUMBER: _ClassVar[int]
    FINALIZING_FIELD_NUMBER: _ClassVar[int]
    NO_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    STARTING_FIELD_NUMBER: _ClassVar[int]
    ended: int
    finalizing: int
    no_progress: int
    running: int
    starting: int
    def __init__(self, starting: _Optional[int] = ..., running: _Optional[int] = ..., no_progress: _Optional[int] = ..., finalizing: _Optional[int] = ..., ended: _Optional[int] = ...) -> None: ...

class UsageHistory(_message.Message):
    __slots__ = ["cpu_percent", "gpu_memory", "gpu_percent", "memory", "start_at", "step_s"]
    class Series(_message.Message):
        __slots__ = ["least", "mean", "most", "readings"]
        LEAST_FIELD_NUMBER: _ClassVar[int]
        MEAN_FIELD_NUMBER: _ClassVar[int]
        MOST_FIELD_NUMBER: _ClassVar[int]
        READINGS_FIELD_NUMBER: _ClassVar[int]
        least: _containers.RepeatedScalarFieldContainer[float]
        mean: _containers.RepeatedScalarFieldContainer[float]
        most: _containers.RepeatedScalarFieldContainer[float]
        readings: _containers.RepeatedScalarFieldContainer[int]
        def __init__(self, readings: _Optional[_Iterable[int]] = ..., least: _Optional[_Iterable[float]] = ..., mean: _Optional[_Iterable[float]] = ..., most: _Optional[_Iterable[float]] = ...) -> None: ...
    CPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    GPU_MEMORY_FIELD_NUMBER: _ClassVar[int]
    GPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    START_AT_FIELD_NUMBER: _ClassVar[int]
    STEP_S_FIELD_NUMBER: _ClassVar[int]
    cpu_percent: UsageHistory.Series
    gpu_memory: UsageHistory.Series
    gpu_percent: UsageHistory.Series
    memory: UsageHistory.Series
    start_at: float
    step_s: float
    def __init__(self, start_at: _Optional[float] = ..., step_s: _Optional[float] = ..., cpu_percent: _Optional[_Union[UsageHistory.Series, _Mapping]] = ..., memory: _Optional[_Union[UsageHistory.Series, _Mapping]] = ..., gpu_percent: _Optional[_Union[UsageHistory.Series, _Mapping]] = ..., gpu_memory: _Optional[_Union[UsageHistory.Series, _Mapping]] = ...) -> None: ...
