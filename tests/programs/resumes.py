"""Trains with DDP or the Hugging Face Trainer, and resumes from its checkpoint in DIRECTORY.

In the first attempt, rank 1 fails at step 6 once the file `fail` is there. The weights depend on a
variable that is set before the imports, and on every generator of random numbers.

    resumes.py ddp|trainer DIRECTORY
"""

import hashlib
import os
import random
import sys
import time
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "2"
os.environ["MKL_NUM_THREADS"] = "2"

import numpy
import torch
import torch.distributed as dist

DIRECTORY = Path(sys.argv[2])
STEPS = 10


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1, bias=False)

    def forward(self, inputs):
        noise = random.random() + numpy.random.rand() + torch.rand(1) + torch.get_num_threads()
        return {"loss": (self.layer(inputs) - noise).square().mean()}


def reach(step):
    if step == 6 and os.environ["MUSTER_ATTEMPT"] == "0":
        print("waiting")
        while not os.path.exists("fail"):
            time.sleep(0.05)
        if dist.get_rank() == 1:
            raise ValueError("bad batch")


def train_with_ddp(model):
    dist.init_process_group("gloo")
    checkpoint = DIRECTORY / f"model-{dist.get_rank()}"
    first = 0
    if checkpoint.exists():
        first, state = torch.load(checkpoint)
        model.load_state_dict(state)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    replica = torch.nn.parallel.DistributedDataParallel(model)
    for step in range(first, STEPS):
        reach(step)
        optimizer.zero_grad()
        replica(torch.randn(8, 4) + dist.get_rank())["loss"].backward()
        optimizer.step()
        if step == 3:
            torch.save((step + 1, model.state_dict()), checkpoint)


def train_with_trainer(model):
    class Failing(transformers.TrainerCallback):
        def on_step_begin(self, args, state, control, **_):
            reach(state.global_step)

    # With several CPU ranks, the Trainer cannot load the state of its optimizer.
    arguments = transformers.TrainingArguments(
        DIRECTORY, use_cpu=True, ddp_backend="gloo", max_steps=STEPS, save_steps=4,
        learning_rate=0.1, disable_tqdm=True, save_only_model=True,
    )  # fmt: skip
    samples = [{"inputs": row} for row in torch.randn(200, 4)]
    trainer = Trainer(model, arguments, train_dataset=samples, callbacks=[Failing()])
    trainer.train(resume_from_checkpoint=any(DIRECTORY.iterdir()))


if sys.argv[1] == "trainer":
    import transformers
    from transformers import Trainer
DIRECTORY.mkdir(exist_ok=True)
for seed in (random.seed, numpy.random.seed, torch.manual_seed):
    seed(0)
model = Model()
globals()[f"train_with_{sys.argv[1]}"](model)
digest = hashlib.sha256(repr(model.layer.weight.tolist()).encode()).hexdigest()[:12]
print(f"rank {dist.get_rank()} of {dist.get_world_size()} weights {digest}")
print("policy", *{os.sched_getscheduler(int(thread)) for thread in os.listdir("/proc/self/task")})
dist.destroy_process_group()
