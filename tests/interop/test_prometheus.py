"""A real Prometheus scrapes the dashboard, with the configuration and rules of deploy/."""

import json
import re
import shutil
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest

from harness import REPOSITORY, need_program, wait_until
from harness.dashboard import Dashboard


@pytest.fixture
def examples(tmp_path):
    need_program("prometheus")
    shutil.copytree(REPOSITORY / "deploy/prometheus", tmp_path, dirs_exist_ok=True)


def test_prometheus_scrapes_and_alerts(server, sandbox, tmp_path, examples):
    dashboard = Dashboard(server, "--metrics-token-file", "scrape.token")
    sandbox.run("promtool", "check", "config", "--lint=all", "prometheus.yml")
    config = tmp_path / "prometheus.yml"
    text = config.read_text().replace(":7080", f":{dashboard.port}").replace("15s", "1s")
    config.write_text(f"global: {{evaluation_interval: 1s}}\n{text}")
    prometheus = sandbox.start(
        "prometheus",
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--web.listen-address=127.0.0.1:0",
    )
    address = prometheus.wait_for(r'"Listening on" address=(\S+)')[1]
    prometheus.wait_for("ready to receive web requests")

    def ask(path):
        with build_opener(ProxyHandler({})).open(f"http://{address}/api/v1/{path}") as response:
            return json.load(response)["data"]

    def wait_value(query, wanted):
        def probe():
            results = ask(f"query?{urlencode({'query': query})}")["result"]
            return [float(result["value"][1]) for result in results] == [wanted]

        wait_until(probe, f"{query} to be {wanted}")

    wait_value("muster_restarts_total", 0)
    options = ("-n", 2, "--per-host", 1, "--max-restarts", 1, "--register-timeout", 600)
    agents = [server.join("j", *options, "sh", "-c", "echo up; sleep 600") for _ in range(2)]
    for attempt in range(2):
        for agent in agents:
            agent.wait_for(r"\] up$", count=attempt + 1)
        wait_value("muster_restarts_total", attempt)
        wait_value('muster_tasks{state="running"}', 2)
        server("signal", "j", "KILL")
    wait_value('ALERTS{alertname="MusterJobFailed", alertstate="firing"}', 1)
    wait_value('muster_call_duration_seconds_count{method="SignalJob"}', 2)

    metrics = dashboard.request("/metrics").read()
    assert sandbox.run("promtool", "check", "metrics", input=metrics).err == ""

    def evaluated_rules():
        rules = ask("rules")["groups"][0]["rules"]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    rules = wait_until(evaluated_rules)
    assert {rule["health"] for rule in rules} == {"ok"}
    # A rule with a misspelt metric would be silent for ever.
    used = {name for rule in rules for name in re.findall(r"muster_\w+", rule["query"])}
    assert used <= set(ask("label/__name__/values"))
