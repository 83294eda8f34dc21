"""Calls to a server through plain grpcio, as ticket.proto describes them."""

import base64
from pathlib import Path
from typing import Any

import grpc

from harness.process import TIMEOUT


class Raw:
    """raw.call("GetJob", job="j") builds the request from its fields, and returns the response."""

    def __init__(self, api: Any, ticket: Path, *options: tuple[str, object]) -> None:
        self.api = api
        _, address, self.secret, certificate = ticket.read_text().split()
        settings = [
            ("grpc.enable_http_proxy", 0),
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", -1),
            *options,
        ]
        if certificate == "-":
            self.channel = grpc.insecure_channel(address, settings)
        else:
            root = grpc.ssl_channel_credentials(base64.b64decode(certificate))
            name = ("grpc.ssl_target_name_override", "muster")
            self.channel = grpc.secure_channel(address, root, [*settings, name])
        self.stub = api.MusterStub(self.channel)

    @property
    def options(self) -> dict[str, Any]:
        metadata = [("authorization", f"Bearer {self.secret}")] if self.secret else []
        return {"metadata": metadata, "timeout": TIMEOUT}

    def start(self, method: str, **fields: object) -> Any:
        request = getattr(self.api, f"{method}Request")(**fields)
        return getattr(self.stub, method).future(request, **self.options)

    def call(self, method: str, **fields: object) -> Any:
        return self.start(method, **fields).result()

    def register(self, job: str, **fields: object) -> Any:
        """Makes a job of one task, which runs until its agent "a" leaves."""
        shape = {"roles": [{"name": "worker", "count": 1}]}
        offer = {"name": "here", "slots": [{"port": 1}]}
        return self.call("Register", job=job, agent_id="a", shape=shape, offer=offer, **fields)

    def code(self, path: str, *messages: bytes) -> str:
        """The name of the status of a call of any shape."""
        call = self.channel.stream_stream(path)(iter(messages), **self.options)
        try:
            list(call)
        except grpc.RpcError as error:
            return str(error.code().name)
        return "OK"
