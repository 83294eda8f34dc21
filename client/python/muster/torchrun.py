"""The entry point of `torchrun --rdzv-backend muster`."""

from collections.abc import Callable
from typing import Any


def handler_factory() -> Callable[[Any], Any]:
    """Every import of torch's elastic package calls this, so it loads nothing until it is used."""

    def create(parameters: Any) -> Any:
        from muster.rendezvous import MusterRendezvousHandler

        return MusterRendezvousHandler(parameters)

    return create
