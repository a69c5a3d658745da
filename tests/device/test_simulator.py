"""The simulated GPU computes what a card would, and catches faulty kernels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.support import simulated_gpu

pytestmark = [
    pytest.mark.kernels,
    pytest.mark.skipif(not simulated_gpu.is_active(), reason="the simulated GPU is not in use"),
]

C_TYPES = {"int32": "int", "float32": "float", "float16": "unsigned"}
REALS = np.random.default_rng(0).normal(size=(37, 500))
INTEGERS = np.random.default_rng(0).integers(-20, 20, 5000)


@pytest.fixture
def run(gpu):
    """Runs a kernel with the arrays a, b and c, and returns a. The thread is t in its block and i in the grid."""

    def run(body, *arrays, blocks=8, threads=128):
        arrays = tuple(map(gpu.asarray, arrays))
        parameters = ", ".join(f"{C_TYPES[array.dtype.name]}* {'abc'[i]}" for i, array in enumerate(arrays))
        source = f"""extern "C" __global__ void probe({parameters}) {{
            const int t = threadIdx.x, i = blockIdx.x * blockDim.x + t;
            {body}
        }}"""
        gpu.engine.np.RawKernel(source, "probe")((blocks,), (threads,), arrays)
        return arrays[0].get()

    return run


def zeros(n=1024):
    return np.zeros(n, np.int32)


CUPY_JOBS = {
    "reductions": (lambda np, a: a.sum(0) + a.max(0), REALS),
    "argmin": (lambda np, a: a.argmin(1), REALS),
    "special functions": (lambda np, a: np.exp(a) + np.sin(1e9 * a) + abs(a) ** 1.7 + np.log1p(a * a), REALS),
    "mask and half precision": (lambda np, a: a[a > 0].astype(np.float16), REALS),
    "matrix product": (lambda np, a: np.asfortranarray(a) @ a.T, REALS),
    "scan": (lambda np, a: np.cumsum(a // 3 + a % 7), INTEGERS),
    "atomics": (lambda np, a: np.bincount(abs(a)), INTEGERS),
    "sort": (lambda np, a: np.unique(a, return_inverse=True)[1], INTEGERS),
}


@pytest.mark.parametrize("name", CUPY_JOBS)
def test_cupy_agrees_with_numpy(gpu, name):
    job, values = CUPY_JOBS[name]
    assert_allclose(job(gpu.engine.np, gpu.asarray(values)).get(), job(np, values), rtol=1e-12, atol=1e-12)


def test_tensor_cores_multiply_what_came_through_shared_memory(run):
    body = """
    __shared__ __align__(16) unsigned tile[128];
    const auto shared = [&](int word) { return unsigned(__cvta_generic_to_shared(tile + word)); };
    unsigned r[4];
    float d[4] = {};
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" :: "r"(shared(4 * t)), "l"(b + 4 * t));
    asm volatile("cp.async.wait_all;" ::: "memory");
    __syncthreads();
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3]) : "r"(shared(t % 16 * 8 + t / 16 * 4)));
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"
                 " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(r[0]), "r"(r[1]), "r"(r[2]), "r"(r[3]),
                   "r"(c[t / 4 * 8 + t % 4]), "r"(c[t / 4 * 8 + t % 4 + 4]));
    for (int j = 0; j < 4; ++j) a[(t / 4 + j / 2 * 8) * 8 + t % 4 * 2 + j % 2] = d[j];
    """
    import cupy

    if int(cupy.cuda.Device().compute_capability) < 80:
        pytest.skip("these instructions came with capability 8.0")
    left, right = np.split(np.random.default_rng(0).integers(-8, 8, (24, 16)).astype(np.float16), [16])
    product = run(body, np.zeros((16, 8), np.float32), left, right, blocks=1, threads=32)
    assert_array_equal(product, left @ right.T)


def test_a_lane_can_wait_for_a_lock_that_another_holds(run):
    body = "while (atomicCAS(a + 1, 0, 1)); *(volatile int*)a += 1; atomicExch(a + 1, 0);"
    assert run(body, zeros(), blocks=1, threads=4)[0] == 4


def test_a_warp_instruction_may_name_only_some_lanes(run):
    body = "const unsigned peers = __match_any_sync(~0u, t % 3); a[i] = __shfl_sync(peers, t, 31 - __clz(peers));"
    assert run(body, zeros(32), blocks=1, threads=32).tolist() == [max(range(t % 3, 32, 3)) for t in range(32)]


FAULTS = {
    "stray write": "a[i + 1] = 1;",
    "stray read": "a[i] = b[i - 1];",
    "misaligned": "if (!i) *(int4*)(a + 1) = {1, 2, 3, 4};",
    "shared memory": "__shared__ int s[64]; s[t] = t; __syncthreads(); a[i] = s[127 - t];",
    "not in the mask": "a[i] = __shfl_xor_sync(0xffff, t, 1);",
    "deadlock": "if (t % 2) __syncthreads(); else a[i] = __shfl_xor_sync(~0u, t, 1);",
    "read as constant": "a[i] = __ldg(a + (i ^ 1)) + 1;",
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_reported(run, message):
    with pytest.raises(RuntimeError, match=message):
        run(FAULTS[message], zeros(), zeros())


def test_a_missing_barrier_gives_a_wrong_result(run):
    swap = "__shared__ volatile int s[128]; s[t] = t; {} a[i] = s[127 - t];"
    expected = np.tile(np.arange(128)[::-1], 8)
    assert_array_equal(run(swap.format("__syncthreads();"), zeros()), expected)
    assert (run(swap.format(""), zeros()) != expected).any()


def test_a_race_between_warps_gives_a_wrong_result(run):
    assert run("if (t % 32 == 0) atomicAdd(a, 1);", zeros(), blocks=32)[0] == 128
    assert run("if (t % 32 == 0) *a += 1;", zeros(), blocks=32)[0] < 128


def test_a_read_before_a_write_gives_a_wrong_result(gpu):
    assert gpu.engine.np.empty(4, np.float32).get().max() < -1e30


def test_an_array_of_another_device_is_out_of_reach(gpu):
    cupy = gpu.engine.np
    with cupy.cuda.Device(1):
        elsewhere = cupy.zeros(1, np.int32)
    kernel = cupy.RawKernel('extern "C" __global__ void probe(unsigned long long a) { *(int*)a = 1; }', "probe")
    with pytest.raises(RuntimeError, match="another device"):
        kernel((1,), (1,), (np.uint64(elsewhere.data.ptr),))


def test_an_endless_loop_is_ended(run):
    from tests.support.simulated_gpu import native

    native.restart(instruction_limit=10**6)
    with pytest.raises(RuntimeError, match="limit on simulated instructions"):
        run("unsigned x = a[0]; while (x != 1) x = x * x + 2 * i; a[0] = x;", zeros(), blocks=1, threads=32)


def test_the_profile_counts_launches_waits_and_copies(run):
    from tests.support.simulated_gpu.profile import profile

    with profile() as report:
        run("a[i] = t;", zeros())
    assert report.totals["launches"] == report.kernels["probe"].launches == 1
    assert report.totals["bytes_to_host"] == report.totals["bytes_to_device"] == 4096
    assert report.totals["waits"] >= 1
    assert report.kernels["probe"].sectors == 4096 // 32
    assert 2 <= report.instructions / report.totals["warps"] <= 8
