"""Compiles CUDA source to machine code with NVRTC, which needs no GPU."""

from importlib import metadata

from gpuclust._engine.device.cuda.launch import OPTIONS

AVAILABLE = {"cuda-bindings", "nvidia-cuda-nvrtc"} <= {package.name for package in metadata.distributions()}
ARCHITECTURES = ("sm_75", "sm_120")
QUICKLY = ("--minimal", "--Ofast-compile=max")  # the code never runs, and optimising it is half of the time


def build(source):
    """Fails on any error or warning."""
    from cuda.bindings import nvrtc

    for architecture in ARCHITECTURES:
        options = [option.encode() for option in (*OPTIONS, *QUICKLY, "-ftz=true", f"-arch={architecture}")]
        _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        nvrtc.nvrtcDestroyProgram(program)
        assert status == 0 and b"warning" not in log, f"{architecture}: {log.decode()}"
