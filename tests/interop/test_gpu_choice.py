"""Which GPU real frameworks choose, with stand-ins for nvidia-smi and for CUDA's device calls."""

import json

from harness.gpus import fake_gpus

# PyTorch's own parser reads the mask. A device number that is out of range raises, as in CUDA.
CHOOSE = """
    import json, os, types, torch, torch.distributed as dist

    visible = torch.cuda._parse_visible_devices()
    current = 0

    def gpu(device):
        index = device if isinstance(device, int) else torch.device(device).index
        return visible[current if index is None else index]

    def set_device(device):
        global current
        current = visible.index(gpu(device))

    import accelerate, lightning, transformers

    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: len(visible)
    torch.cuda.current_device = lambda: current
    torch.cuda.set_device = set_device
    torch.cuda.get_device_name = lambda *_: "NVIDIA H100"
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    dist.init_process_group("gloo")

    chosen = {"plain": gpu("cuda")}
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    chosen["set_device"] = gpu("cuda")

    trainer = lightning.Trainer(logger=False)
    fabric = lightning.Fabric()
    for name, strategy in {"lightning": trainer.strategy, "fabric": fabric.strategy}.items():
        strategy.cluster_environment.validate_settings(strategy.num_processes, strategy.num_nodes)
        sampler = {"num_replicas": dist.get_world_size(), "rank": dist.get_rank()}
        assert strategy.distributed_sampler_kwargs == sampler
        chosen[name] = gpu(strategy.root_device)

    chosen["transformers"] = gpu(transformers.TrainingArguments(report_to="none").device)

    class Ddp(torch.nn.Module):
        def __init__(self, module, device_ids, output_device, **_):
            super().__init__()
            chosen["accelerate's DDP"] = gpu(device_ids[0])

    torch.nn.parallel.DistributedDataParallel = Ddp
    accelerator = accelerate.Accelerator(device_placement=False)
    accelerator.prepare(torch.nn.Linear(1, 1))
    chosen["accelerate"] = gpu(accelerator.device)
    print(json.dumps(chosen))
    dist.destroy_process_group()
"""
WAYS = (
    "plain",
    "set_device",
    "lightning",
    "fabric",
    "transformers",
    "accelerate",
    "accelerate's DDP",
)


def test_every_way_to_choose_a_gpu_gets_the_task_s_own(muster, sandbox, torch_env):
    fake_gpus(sandbox, 4, busy={0: 4711, 2: 4712})
    script = sandbox.write("choose.py", CHOOSE)
    run = muster("run", "-n", 2, "--gpus", 1, "--", "python", script, timeout=300)
    for task, gpu in {"worker:0": 1, "worker:1": 3}.items():
        assert json.loads(run.tasks[task][-1]) == dict.fromkeys(WAYS, gpu)
