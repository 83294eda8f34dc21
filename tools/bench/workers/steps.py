"""steps.py COUNT: a task whose every step waits 10 ms for a device, prints, and meets its peers."""

import sys
import time

import muster

client = muster.Client()
client.barrier("start")
began = time.monotonic()
for step in range(int(sys.argv[1])):
    time.sleep(0.01)
    print(f"step {step} loss 0.693147 lr 0.000300 tokens/s 181234", flush=True)
    client.barrier("step")
print(f"took {time.monotonic() - began}")
