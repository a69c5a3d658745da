"""Other libraries' fastest known form of each job.

`cpu` and `gpu` have the same functions. Each returns the peers that suit an input, as {name: call on that input}.
A peer is imported inside its call, so a missing one costs only its own entry in the table.
"""

from benchmarks.peers import cpu, gpu


def on(device):
    return gpu if device.is_gpu else cpu
