"""A torch.distributed.Store on a job's keys."""

import re
from collections.abc import Sequence
from datetime import timedelta

import torch.distributed as dist

from muster.client import Client, Data
from muster.errors import AbortedError, WaitTimeoutError

# The key under which a rank of a Gloo group publishes its address, such as "0//cpu//0/17".
_GLOO_ADDRESS = re.compile(r"(?P<group>.*//(?:cpu|cuda)//\d+/)(?P<rank>\d+)")
_ADDRESSES_PER_READ = 128


class Store(dist.Store):
    """Behaves as TCPStore does, but no rank hosts it, and a wait ends at once if the attempt fails.

    Keep a reference for as long as a process group uses it: PyTorch holds only its C++ half.

    >>> store = Store()
    >>> dist.init_process_group("gloo", store=store, rank=rank, world_size=world_size)
    """

    def __init__(self, client: Client | None = None, prefix: str = "torch/") -> None:
        super().__init__()
        self._client = client or Client()
        self._prefix = prefix
        self._gloo_addresses: dict[str, bytes] = {}

    def set(self, key: str, value: Data) -> None:
        # A rank publishes its own address first, so a group that is made again starts afresh.
        self._gloo_addresses = {}
        self._client.broadcast(self._prefix + key, value)

    def multi_set(self, keys: Sequence[str], values: Sequence[Data]) -> None:
        self._client.broadcast_all(zip(self._prefixed(keys), values, strict=True))

    def get(self, key: str) -> bytes:
        return self.multi_get([key])[0]

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        return self._await(self._prefixed(keys), self.timeout)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        self._await(self._prefixed(keys), self.timeout if timeout is None else timeout)

    def add(self, key: str, amount: int) -> int:
        return self._client.add(self._prefix + key, amount)

    def append(self, key: str, value: Data) -> None:
        self._client.append(self._prefix + key, value)

    def compare_set(self, key: str, expected: Data, desired: Data) -> bytes:
        # To PyTorch an empty `expected` matches both an absent key and an empty one.
        now = self._client.compare_and_set(self._prefix + key, expected or None, desired)
        if not expected and now == b"":
            now = self._client.compare_and_set(self._prefix + key, b"", desired)
        if now is not None:
            return now
        return expected.encode() if isinstance(expected, str) else expected

    def check(self, keys: Sequence[str]) -> bool:
        found = self._client.read(self._prefixed(keys), keys_only=True)
        return all(key in found for key in self._prefixed(keys))

    def delete_key(self, key: str) -> bool:
        return self._client.delete(self._prefix + key)

    def list_keys(self) -> list[str]:
        found = self._client.read(prefix=self._prefix, keys_only=True)
        return [key.removeprefix(self._prefix) for key in found]

    def num_keys(self) -> int:
        return len(self.list_keys())

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "Store":
        """Clones exist so that calls need not queue on one socket, which these never do."""
        return self

    # The names by which PyTorch's C++ side looks for these.
    deleteKey = delete_key
    getNumKeys = num_keys

    def _prefixed(self, keys: Sequence[str]) -> list[str]:
        return [self._prefix + key for key in keys]

    def _await(self, keys: list[str], timeout: timedelta) -> list[bytes]:
        # To PyTorch, too, a time-out of zero means none.
        seconds = timeout.total_seconds() or None
        try:
            if len(keys) == 1 and (match := _GLOO_ADDRESS.fullmatch(keys[0])):
                return [self._await_gloo_address(match, seconds)]
            return self._client.wait_all(keys, seconds)
        except (AbortedError, WaitTimeoutError) as error:
            raise dist.DistStoreError(str(error)) from error

    def _await_gloo_address(self, match: re.Match[str], seconds: float | None) -> bytes:
        """Gloo writes each address once, and asks for each twice, in the order of ranks.

        So one call fetches the next ranks' too. No other key is cached, since any may change.
        """
        key, first = match[0], int(match["rank"])
        addresses = self._gloo_addresses
        if key not in addresses:
            ranks = range(first, first + _ADDRESSES_PER_READ)
            keys = [f"{match['group']}{rank}" for rank in ranks]
            addresses = self._client.read(keys)
            if key not in addresses:
                # The group's size is unknown here, but it has every rank below one that has come.
                last = max((i for i, one in enumerate(keys) if one in addresses), default=0)
                missing = [one for one in keys[: last + 1] if one not in addresses]
                addresses.update(zip(missing, self._client.wait_all(missing, seconds), strict=True))
            self._gloo_addresses = addresses
        return addresses[key]
