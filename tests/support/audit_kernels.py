"""Checks the kernels that a test run launched: that none is missing, and that they compile well for real cards.

    SIMULATED_GPU_RECORD=folder python -m pytest
    python -m tests.support.audit_kernels folder

The simulator runs PTX, so only here does the assembler see the kernels. It must give no warning, and must not spill
registers to memory. The exit status is 1 if anything is wrong.
"""

import argparse
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cuda.bindings import nvrtc

from gpuclust._engine.device.cuda.launch import OPTIONS
from gpuclust._engine.device.cuda.source import KERNELS
from gpuclust._engine.sweep.cuda.runner import MAX_FIXED_FEATURES
from gpuclust._engine.sweep.cuda.tiling import TALL_TILE_FEATURES
from gpuclust._engine.sweep.traits import FEW_FEATURES

OLDEST_AND_NEWEST = ("sm_75", "sm_120")


class Instance(NamedTuple):
    """A kernel with its macros and argument types, as the launcher wrote it."""

    source: str

    @property
    def kernel(self):
        return re.search(r"\{ (\w+)\(", self.source.splitlines()[-1])[1]

    @property
    def macros(self):
        """The launcher's, which come before any other text."""
        return dict(re.findall(r"#define (\w+) (.*)", re.match(r"(#define .*\n)*", self.source)[0]))

    @property
    def title(self):
        return " ".join([self.kernel, *(f"{name}={value}" for name, value in self.macros.items())])

    def at_its_widest(self):
        """A sweep of fixed width with the most features that get the same tile, and so with the most registers."""
        width = int(self.macros.get("D", 0))
        if self.kernel != "fold" or not width:
            return self
        widest = next(most for most in (TALL_TILE_FEATURES, FEW_FEATURES, MAX_FIXED_FEATURES) if width <= most)
        return Instance(self.source.replace(f"#define D {width}\n", f"#define D {widest}\n"))


def never_launched(instances):
    """Yields the kernels, reducers and metrics of ``kernels/`` that are in none of the instances."""
    structs_in_use = {instance.macros.get(role) for instance in instances for role in ("REDUCER", "METRIC")}
    for path in sorted(KERNELS.rglob("*.cu*")):
        text = path.read_text(encoding="utf-8")
        file = path.relative_to(KERNELS)
        for opening, name in re.findall(r"^(KERNEL (\w+)\([^\n/]*)", text, re.MULTILINE):
            if not any(instance.kernel == name and opening.rstrip() in instance.source for instance in instances):
                yield f"{file}: no test launched the kernel {name}"
        for name, body in re.findall(r"^struct (\w+) [^\n;]*\{\n(.*?)^\};", text, re.MULTILINE | re.DOTALL):
            is_reducer = re.search(r"\b(struct|using) Fold\b", body)
            is_metric = re.search(r"\b(struct|using) State\b", body) and "finish(" in body
            if (is_reducer or is_metric) and name not in structs_in_use:
                yield f"{file}: no test ran a sweep with {name}"


def one_of_each_shape(instances):
    """One instance of each kernel, and of a sweep one for each reducer and tile that is short of registers."""
    chosen = {}
    for instance in sorted(instances, key=lambda instance: (instance.macros["T"], instance.source)):
        macros = instance.macros
        shape = instance.kernel, macros.get("REDUCER")
        if macros.get("METRIC") == "Products":  # These have no register to spare, so any macro can make them spill.
            shape += tuple(macros.values())
        elif instance.kernel == "fold" and int(macros["R"]) * int(macros["C"]) >= 32:
            shape += macros["R"], macros["C"], macros["BLOCKS"], macros["D"]
        chosen[shape] = instance
    return list(chosen.values())


def complaint(instance, architecture):
    """What is wrong with the instance when it is compiled as CuPy would, or None."""
    options = [option.encode() for option in (*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=-v")]
    _, program = nvrtc.nvrtcCreateProgram(instance.source.encode(), b"kernel.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    buffer = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, buffer)
    nvrtc.nvrtcDestroyProgram(program)
    log = buffer.decode()
    spills = re.findall(r"(\d+) bytes spill stores", log)
    if status != 0 or "warning" in log or not spills:
        return f"{instance.title} on {architecture}:\n{log}"
    if spilled := sum(map(int, spills)):
        return f"{instance.title} on {architecture}: spills {spilled} bytes"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the test run recorded its kernels")
    parser.add_argument("--all", action="store_true", help="compile every instance, and not one of each shape")
    parser.add_argument("--architectures", nargs="+", default=OLDEST_AND_NEWEST, help="default: %(default)s")
    options = parser.parse_args()

    launched = {Instance(path.read_text(encoding="utf-8")) for path in options.folder.glob("*.cu")}
    widest = {instance.at_its_widest() for instance in launched}
    instances = sorted(launched | widest) if options.all else one_of_each_shape(widest)
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(complaint, instance, name) for instance in instances for name in options.architectures]
        faults = [*never_launched(launched), *filter(None, (job.result() for job in jobs))]
    print(*faults, f"{len(launched)} instances launched, {len(instances)} compiled, {len(faults)} faults", sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
