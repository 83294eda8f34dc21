"""`muster dashboard`, as a plain HTTP client sees it."""

import contextlib
import http.client
import json
import re
import socket
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import urlencode

from harness.muster import Muster
from harness.process import TIMEOUT, wait_until


@contextlib.contextmanager
def held_port() -> Iterator[int]:
    """Keeps other tests off a free port of 127.0.0.1, on which a program may listen meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Dashboard:
    """Starts the command with these arguments, and waits until it listens."""

    def __init__(self, muster: Muster, *args: object) -> None:
        self.process = muster.start("dashboard", *args)
        printed = self.process.wait_for(r"^(http://127\.0\.0\.1:(\d+)/\?token=(\S+))\n")
        self.url, self.port, self.token = printed[1], int(printed[2]), printed[3]

    def request(
        self, target: str, headers: Mapping[str, str] | None = None, method: str = "GET"
    ) -> http.client.HTTPResponse:
        """Shows the token, unless `headers` are given. Closing the response hangs up."""
        if headers is None:
            headers = {"Authorization": f"Bearer {self.token}"}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        connection.request(method, target, headers={"Connection": "close", **headers})
        return connection.getresponse()

    def api(self, name: str, **query: object) -> http.client.HTTPResponse:
        return self.request(f"/api/{name}?{urlencode(query)}")

    def get(self, name: str, **query: object) -> Any:
        """The answer of /api/NAME, which must succeed."""
        response = self.api(name, **query)
        body = response.read()
        assert response.status == 200, body
        return json.loads(body)

    def wait_job(self, test: Callable[[Any], object], job: str) -> Any:
        """Returns the first view of the job that passes `test`. The job need not exist yet."""

        def probe() -> Any:
            with self.api("job", job=job) as response:
                view = json.load(response) if response.status == 200 else None
            return view if view and test(view) else None

        return wait_until(probe, "a matching view of the job")

    def wait_matches(self, search: str, count: int) -> None:
        """Waits until the search finds so many jobs. The dashboard's list may be seconds old."""
        wait_until(lambda: self.get("jobs", search=search)["matching"] == count, f"{search} jobs")

    def log_lines(self, **query: object) -> list[str]:
        batches = [json.loads(line) for line in self.api("logs", **query)]
        assert batches[-1]["end"], batches[-1]
        return [line for batch in batches for line in batch["lines"]]

    def metrics(self) -> dict[str, float]:
        """Each sample, by its name and labels without the prefix: jobs{state="running"}."""
        text = self.request("/metrics").read().decode()
        return {name: float(value) for name, value in re.findall(r"^muster_(\S+) (.*)", text, re.M)}

    def wait_metrics(self, wanted: Mapping[str, float]) -> dict[str, float]:
        def probe() -> dict[str, float] | None:
            samples = self.metrics()
            return samples if wanted.items() <= samples.items() else None

        return wait_until(probe, f"the metrics {wanted}")
