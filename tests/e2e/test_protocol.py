"""The server as any gRPC client sees it."""

import importlib.util
import subprocess
import threading

import grpc
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool

from harness import REPOSITORY, wait_until
from harness.raw import Raw

ECHO = "muster wait weights | muster broadcast echo -"


@pytest.fixture(scope="module")
def standard(tmp_path_factory):
    """The messages of gRPC's health and reflection services."""
    directory = tmp_path_factory.mktemp("standard")
    modules = {}
    for name, version in (("health", "v1"), ("reflection", "v1")):
        source = f"-I/usr/share/grpc-proto/grpc/{name}/{version}"
        subprocess.run(["protoc", source, f"--python_out={directory}", f"{name}.proto"], check=True)
        spec = importlib.util.spec_from_file_location(name, directory / f"{name}_pb2.py")
        modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(modules[name])
    return modules


def test_a_raw_client_is_a_task_beside_real_agents(server, sandbox, stubs):
    agents = [
        server.join("demo", "-n", 3, "--task", "worker:1", "--", "sh", "-c", ECHO),
        server.join("demo", "-n", 3, "--task", "worker:2", "--", "muster", "spec"),
    ]
    example = REPOSITORY / "docs/examples/raw_client.py"
    raw = sandbox.run("python3", example, server.ticket, "demo", 3, env={"PYTHONPATH": stubs})
    for agent in agents:
        agent.wait(0)
    spec, result = raw.out.splitlines()
    assert result == f"{32 << 20} bytes came back intact"
    addresses = spec.split()[1:]
    assert len(set(addresses)) == 3
    assert all(address in server("logs", "demo").out for address in addresses)


def test_health_checks_that_never_finish_do_not_hold_up_others(server, api, standard):
    health = standard["health"]
    channel = Raw(api, server.ticket).channel
    path = "/grpc.health.v1.Health/Check"
    never = threading.Event()
    calls = [channel.stream_unary(path).future(iter(never.wait, True)) for _ in range(6)]
    try:
        wait_until(lambda: sum(call.done() for call in calls) == 4)
        answer = health.HealthCheckResponse.FromString(channel.unary_unary(path)(b""))
        assert answer.status == answer.SERVING
    finally:
        never.set()


def test_health_needs_no_secret(server, api, standard):
    health = standard["health"]
    channel = Raw(api, server.ticket).channel
    codec = (health.HealthCheckRequest.SerializeToString, health.HealthCheckResponse.FromString)
    check = channel.unary_unary("/grpc.health.v1.Health/Check", *codec)
    for service in ("", "muster.v1.Muster"):
        answer = check(health.HealthCheckRequest(service=service))
        assert answer.status == answer.SERVING
    unknown = check.future(health.HealthCheckRequest(service="other"))
    assert unknown.code() == grpc.StatusCode.NOT_FOUND

    watch = channel.unary_stream("/grpc.health.v1.Health/Watch", *codec)(
        health.HealthCheckRequest()
    )
    assert next(watch).status == answer.SERVING
    server.process.signal(15)
    assert watch.code() == grpc.StatusCode.UNAVAILABLE
    server.process.wait(0)


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_describes_every_service_to_a_ticket_holder(server, api, standard, version):
    reflection = standard["reflection"]
    request = reflection.ServerReflectionRequest
    raw = Raw(api, server.ticket)
    path = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
    info = raw.channel.stream_stream(
        path, request.SerializeToString, reflection.ServerReflectionResponse.FromString
    )

    def ask(*requests):
        return list(info(iter(requests), **raw.options))

    [method] = ask(request(file_containing_symbol="muster.v1.Muster.Wait"))
    assert method.file_descriptor_response.file_descriptor_proto
    [listing, missing] = ask(request(list_services="*"), request(file_by_filename="no.proto"))
    assert missing.error_response.error_code == grpc.StatusCode.NOT_FOUND.value[0]
    names = [service.name for service in listing.list_services_response.service]
    assert "muster.v1.Muster" in names
    answers = ask(*(request(file_containing_symbol=name) for name in names))
    for name, answer in zip(names, answers, strict=True):
        files = answer.file_descriptor_response.file_descriptor_proto
        waiting = [descriptor_pb2.FileDescriptorProto.FromString(file) for file in files]
        pool, added = descriptor_pool.DescriptorPool(), set()
        for file in waiting * len(waiting):
            if file.name not in added and added.issuperset(file.dependency):
                pool.Add(file)
                added.add(file.name)
        assert pool.FindServiceByName(name).methods

    raw.secret = ""
    assert raw.code(path, b"") == "UNAUTHENTICATED"


def test_a_later_protocol_version_is_refused_with_both(server, api):
    with pytest.raises(grpc.RpcError) as refusal:
        Raw(api, server.ticket).register("j", protocol=99)
    assert refusal.value.code() == grpc.StatusCode.FAILED_PRECONDITION
    assert {"99", "2"} <= set(refusal.value.details().replace(",", " ").replace(";", " ").split())
    assert server.jobs() == []


def test_a_cancelled_call_is_withdrawn(server, api):
    raw = Raw(api, server.ticket)
    shape = {"roles": [{"name": "worker", "count": 2}]}
    offer = {"name": "here", "slots": [{"port": 1}, {"port": 2}]}
    raw.call("Register", job="j", agent_id="a", shape=shape, offer=offer)
    first = raw.start("Barrier", job="j", name=b"b", task={"role": "worker", "index": 0})
    # Calls on one connection arrive in order, so each answer shows that the last step was seen.
    raw.call("GetJob", job="j")
    first.cancel()
    raw.call("GetJob", job="j")
    second = raw.start("Barrier", name=b"b", task={"role": "worker", "index": 1}, timeout_s=0.1)
    assert second.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert "worker:0" in second.details()


def test_an_error_about_huge_input_still_arrives(server, api):
    raw = Raw(api, server.ticket)
    raw.register("j")
    keys = [f"{n}{'é' * 2000}".encode() for n in range(500)]
    wait = raw.start("Wait", job="j", keys=keys, timeout_s=0.01)
    assert wait.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    assert 0 < len(wait.details().encode()) < 2500


def test_an_upload_is_acknowledged_whole_when_its_sender_closes(server, api):
    raw = Raw(api, server.ticket)
    job = raw.register("j").job_id
    line = b"x" * ((1 << 20) - 1) + b"\n"
    chunks = [{"task": {"role": "worker"}, "offset": n << 20, "data": line} for n in range(24)]
    requests = (api.UploadLogsRequest(job=job, host="here", chunks=[chunk]) for chunk in chunks)
    assert list(raw.stub.UploadLogs(requests, **raw.options))[-1].acknowledged == 24
    assert server("logs", "--raw", "--task", "worker:0").stdout == line * 24


def test_proxy_variables_have_no_effect(muster):
    names = ("http_proxy", "https_proxy", "grpc_proxy", "all_proxy", "HTTP_PROXY", "HTTPS_PROXY")
    proxied = muster.with_env(**dict.fromkeys(names, "http://127.0.0.1:9"))
    command = ("-n", 1, "--", "sh", "-c", "muster broadcast k $http_proxy; muster wait k")
    server = proxied.serve()
    server.join("j", *command).wait(0)
    assert "http://127.0.0.1:9" in server("logs").out
    assert "http://127.0.0.1:9" in proxied("run", *command).out


def test_a_small_role_is_known_to_tasks_beside_one_too_large_for_a_variable(server, api):
    roles = [{"name": "chief", "count": 1}, {"name": "worker", "count": 4096}]
    offer = {"host": "fd00:" + "1234:" * 6 + "1", "slots": [{"port": 1, "role": "worker"}] * 4096}
    raw = Raw(api, server.ticket)
    raw.call("Register", job="j", agent_id="a", shape={"roles": roles}, offer=offer)
    chief = server.join("j", "--task", "chief:0", "--", "echo", "at={chief_hosts}")
    chief.wait_for(r"at=\S+:\d+")
    raw.call("Leave", job="j", agent_id="a")
    chief.wait(0)
