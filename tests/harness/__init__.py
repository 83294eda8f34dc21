"""Drives the real binary as a user would. See docs/testing.md, and conftest.py for fixtures."""

from harness.cluster import Cluster, Host
from harness.muster import Muster, Server
from harness.needs import environment, need, need_gpu, need_program
from harness.process import ANY, TIMEOUT, Process, Terminal, wait_until
from harness.procfs import Proc
from harness.sandbox import REPOSITORY, Sandbox, Shell

__all__ = [
    "ANY",
    "REPOSITORY",
    "TIMEOUT",
    "Cluster",
    "Host",
    "Muster",
    "Proc",
    "Process",
    "Sandbox",
    "Server",
    "Shell",
    "Terminal",
    "environment",
    "need",
    "need_gpu",
    "need_program",
    "wait_until",
]
