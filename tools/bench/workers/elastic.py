"""elastic.py BACKEND ENDPOINT RUN_ID NODES: one round of torchrun's rendezvous.

Each node is a process that does what torchrun's agent does, up to knowing its rank and rank 0's
address. They are forked after PyTorch is imported, since that takes far longer than the round.
"""

import sys
from typing import Any

from torch.distributed.elastic.rendezvous import RendezvousParameters
from torch.distributed.elastic.rendezvous.registry import get_rendezvous_handler

from muster.rendezvous import MusterRendezvousHandler
from stopwatch import FORK, finish, together


def main(backend: str, endpoint: str, run_id: str, nodes: int) -> dict[str, float]:
    ranks: Any = FORK.Array("i", nodes)

    def node(index: int) -> Any:
        config = {} if backend == "muster" else {"is_host": index == 0}
        parameters = RendezvousParameters(backend, endpoint, run_id, nodes, nodes, **config)
        make = MusterRendezvousHandler if backend == "muster" else get_rendezvous_handler
        handler = make(parameters)
        info = handler.next_rendezvous()
        assert info.world_size == nodes and info.bootstrap_store_info.master_port
        ranks[index] = info.rank
        return handler, info

    seconds, cpu = together(nodes, node)
    assert sorted(ranks) == list(range(nodes))
    return {"time": seconds, "nodes' CPU": cpu}


if __name__ == "__main__":
    finish(main(sys.argv[1], sys.argv[2], sys.argv[3], int(sys.argv[4])))
