from muster.v1 import agent_pb2 as _agent_pb2
from muster.v1 import control_pb2 as _control_pb2
from muster.v1 import job_pb2 as _job_pb2
from muster.v1 import keys_pb2 as _keys_pb2
from muster.v1 import logs_pb2 as _logs_pb2
from muster.v1 import usage_pb2 as _usage_pb2
from muster.v1 import watch_pb2 as _watch_pb2
from google.protobuf import descriptor as _descriptor
from typing import ClassVar as _ClassVar

DESCRIPTOR: _descriptor.FileDescriptor
