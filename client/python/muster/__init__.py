"""Muster's Python client.

>>> import muster
>>> client = muster.Client()  # Inside a task it needs no arguments.
>>> client.broadcast("seed", "1234")
>>> client.wait("seed")
b'1234'
"""

from muster.client import Client
from muster.errors import AbortedError, MusterError, UnavailableError, WaitTimeoutError

__all__ = ["AbortedError", "Client", "MusterError", "UnavailableError", "WaitTimeoutError"]
