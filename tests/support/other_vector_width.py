"""Prints a value of ``NUMBA_CPU_FEATURES`` under which gpuclust takes the vector width that this machine does not.

The width is 32 lanes if the features name AVX-512, and 8 otherwise. LLVM obeys the last mention of a feature, so a
machine without AVX-512 can name it and then take it back. It then runs 32 lanes in the registers that it has.
"""

from llvmlite import binding

features = binding.get_host_cpu_features().flatten()
if "+avx512f" in features:
    print(features.replace("+avx512", "-avx512"))
else:
    print(f"{features},+avx512f,-avx512f")
