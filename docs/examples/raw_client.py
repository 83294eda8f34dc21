"""A task that has only grpcio, the .proto files and a ticket. See docs/protocol.md.

It takes the place of worker:0 in a job whose other tasks run under `muster join`:

    mkdir stubs && protoc -I proto --python_out=stubs --grpc_out=stubs \
        --plugin=protoc-gen-grpc="$(which grpc_python_plugin)" proto/muster/v1/*.proto
    muster join --ticket t --job demo -n 2 --task worker:1 -- \
        sh -c 'muster wait weights | muster broadcast echo -' &
    PYTHONPATH=stubs python3 docs/examples/raw_client.py t demo 2
"""

import base64
import os
import socket
import sys
import uuid
from pathlib import Path

import grpc

from muster.v1 import agent_pb2, job_pb2, keys_pb2, service_pb2_grpc


def connect(ticket: Path) -> tuple[grpc.Channel, list[tuple[str, str]]]:
    """Returns a channel, and the metadata for every call on it."""
    _, address, secret, certificate = ticket.read_text(encoding="utf-8-sig").split()
    metadata = [("authorization", f"Bearer {secret}")]
    options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", 256 << 20)]
    if certificate == "-":
        return grpc.insecure_channel(address, options), metadata
    root = grpc.ssl_channel_credentials(base64.b64decode(certificate))
    name = ("grpc.ssl_target_name_override", "muster")
    return grpc.secure_channel(address, root, [*options, name]), metadata


def main(ticket: Path, name: str, workers: int) -> None:
    channel, metadata = connect(ticket)
    muster = service_pb2_grpc.MusterStub(channel)  # type: ignore[no-untyped-call]
    agent = uuid.uuid4().hex

    with socket.create_server(("", 0)) as listener:
        slot = agent_pb2.Slot(port=listener.getsockname()[1], role="worker", index=0)
        register = agent_pb2.RegisterRequest(
            job=name,
            agent_id=agent,
            shape=job_pb2.Shape(roles=[job_pb2.Role(name="worker", count=workers)]),
            offer=agent_pb2.Offer(name=socket.gethostname(), slots=[slot]),
        )
        job = muster.Register(register, metadata=metadata).job_id

        ask = agent_pb2.GetClusterSpecRequest(job=job, agent_id=agent, whole=True)
        for role in muster.GetClusterSpec(ask, metadata=metadata).spec.roles:
            print(role.role, *role.addresses, flush=True)

        weights = os.urandom(32 << 20)
        change = keys_pb2.Change(key=b"weights", value=weights)
        muster.Broadcast(keys_pb2.BroadcastRequest(job=job, changes=[change]), metadata=metadata)
        answer = muster.Wait(keys_pb2.WaitRequest(job=job, keys=[b"echo"]), metadata=metadata)
        intact = answer.values[0] == weights
        print(len(answer.values[0]), "bytes came back", "intact" if intact else "changed")

        leave = agent_pb2.LeaveRequest(job=job, agent_id=agent, exit_code=0 if intact else 1)
        muster.Leave(leave, metadata=metadata)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], int(sys.argv[3]))
