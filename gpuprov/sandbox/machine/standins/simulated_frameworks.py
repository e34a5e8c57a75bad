"""PyTorch, TensorFlow, JAX and libcuda, as far as a probe uses them. The arithmetic is real and on the CPU.

As in the real ones, a GPU that a build has no code for is "available" until the first operation. PyTorch makes a
context on a GPU when it first uses it; TensorFlow and JAX make one on every visible GPU when they first use any.
"""

import contextlib
import ctypes
import importlib.util
import os
import re
import shlex
import sys
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace as Space
from typing import Any

import collective

# By the CUDA variant, from that one on.
ARCHS = {80: "30 35 50 60", 90: "35 50 60 70", 100: "37 50 60 70", 111: "37 50 60 70 80 86", 118: "37 50 70 80 90"}
ARCHS |= {121: "50 70 80 90", 128: "75 80 90 100 120"}
# The folders of pip's CUDA libraries that these TensorFlow wheels have not in their RUNPATH, by readelf.
NOT_IN_RUNPATH = {"2.16.1": "cublas cudnn cufft cusolver cusparse", "2.21.0": "cusolver"}
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
CONTEXT_MIB = 400
CONTEXT_ERRORS = {2: "out of memory", 46: "CUDA-capable device(s) is/are busy or unavailable"}

contexts: set[int] = set()


def facts() -> dict[str, str]:
    return dict(word.split("=", 1) for word in shlex.split(Path("/sandbox/facts").read_text()))


def has_fault(name: str) -> bool:
    return name in facts()["faults"].split()


def cuda_status() -> int:
    if has_fault("driver-upgraded"):
        return 803
    if facts()["has_nvswitch"] and not Path("/run/sandbox-units/nvidia-fabricmanager.service.done").exists():
        return 802
    return 0 if Path("/proc/driver/nvidia/version").exists() and visible_gpus() else 100


def visible_gpus() -> list[int]:
    """By nvidia-smi's index, in CUDA's order. CUDA stops at the first entry that names no GPU."""
    every, setting = list(map(str, range(int(facts()["gpu_count"])))), os.environ.get("CUDA_VISIBLE_DEVICES")
    return list(map(int, takewhile(every.__contains__, every if setting is None else setting.split(","))))


def hosts_index(device: int) -> int:
    """A container numbers its own GPUs from 0."""
    index, granted = visible_gpus()[device], facts().get("gpu_indexes", "").split()
    return int(granted[index]) if granted else index


def make_context(device: int) -> int:
    """Return a CUresult. The machine's log of calls shows each attempt, as `cuda-context INDEX`."""
    index, load = hosts_index(device), Path("/run/sandbox-load")
    with Path("/var/log/sandbox-calls.log").open("a") as log:
        log.write(f"cuda-context {index}\n")
    loads = load.read_text().split() if load.exists() else []
    used = int(loads[index].split(":")[1]) if index < len(loads) else 0
    if used and has_fault("exclusive-mode"):
        return 46
    return 2 if used > int(facts()["gpu_mib"]) - CONTEXT_MIB else 0


def use(*devices: int) -> None:
    for device in devices:
        if device not in contexts and (status := make_context(device)):
            raise RuntimeError(f"CUDA error: {CONTEXT_ERRORS[status]}")
        contexts.add(device)


def is_faulty(device: int | None) -> bool:
    return has_fault("wrong-numbers") and device is not None and visible_gpus()[device] == int(facts()["gpu_count"]) - 1


class Tensor:
    def __init__(self, values: Any, gpu: int | None = None) -> None:
        self.values, self.gpu, self.data, self.device = values, gpu, self, f"/device:GPU:{gpu}"

    def cuda(self, index: int = 0) -> "Tensor":
        if Build.is_cpu_only:
            raise AssertionError("Torch not compiled with CUDA enabled")
        if status := cuda_status():
            raise RuntimeError(f"CUDA error {status}")
        use(index)
        return Tensor(self.values, index)

    def get_device(self) -> int | None:
        return self.gpu

    def tolist(self) -> Any:
        return self.values

    def cpu(self) -> "Tensor":
        return self

    numpy = cpu

    def min(self) -> Any:
        return min(self.values)

    def max(self) -> Any:
        return max(self.values)


class Build:
    is_cpu_only = False
    archs = ""
    placed_on: int | None = None


loaded_libraries: set[Path] = set()


def kernel(values: Any, gpu: int | None) -> Tensor:
    major, minor = facts()["capability"].split(".")
    if Build.archs and not any(arch[:-1] == major and arch[-1] <= minor for arch in Build.archs.split()):
        raise RuntimeError(NO_KERNEL)
    if has_fault("gpu-memory-full"):
        raise RuntimeError("CUDA error: out of memory")
    return Tensor(values[::-1] if is_faulty(gpu) else values, gpu)


def matmul(left: Tensor, right: Tensor) -> Tensor:
    columns = range(len(right.values[0]))
    return kernel(
        [[sum(a * b[j] for a, b in zip(row, right.values, strict=True)) for j in columns] for row in left.values],
        left.gpu,
    )


def conv(batch: Tensor, filters: Tensor, *_: Any) -> Tensor:
    """One image, channels first, 3 by 3."""
    [image] = batch.values
    taps = [(c, dy, dx) for c in range(len(image)) for dy in range(3) for dx in range(3)]
    rows, columns = range(len(image[0]) - 2), range(len(image[0][0]) - 2)
    planes = [
        [[sum(w[c][dy][dx] * image[c][y + dy][x + dx] for c, dy, dx in taps) for x in columns] for y in rows]
        for w in filters.values
    ]
    return kernel([planes], batch.gpu)


def torch(version: str, gpus: range) -> dict[str, Any]:
    stated = re.search(r"\+cu(\d+)", version)
    release = tuple(map(int, re.findall(r"\d+", version)[:2]))
    defaults = {(0, 0): 80, (1, 0): 102, (1, 13): 117, (2, 1): 121, (2, 8): 128, (2, 11): 130}
    variant = int(stated[1]) if stated else defaults[max(default for default in defaults if default <= release)]
    Build.archs = ARCHS[max(arch for arch in ARCHS if arch <= variant)]
    if variant == 110 or (variant in (128, 129) and (2, 8) <= release <= (2, 10)):
        Build.archs += " 80" if variant == 110 else " 70"
    return {
        "version": Space(cuda=None if Build.is_cpu_only else f"{variant // 10}.{variant % 10}"),
        "_C": Space(_cuda_getArchFlags=lambda: " ".join(f"sm_{arch}" for arch in Build.archs.split())),
        "cuda": Space(is_available=lambda: bool(gpus), device_count=lambda: len(gpus), set_device=use),
        "distributed": collective.torch_distributed(),
        "full": lambda _, value, device: Tensor([value]),
        "autograd": Space(Variable=lambda tensor: tensor),
        "nn": Space(functional=Space(conv2d=conv)),
        "FloatTensor": Tensor,
        "tensor": lambda values, dtype=None, device="cpu": (
            Tensor(values).cuda() if device == "cuda" else Tensor(values)
        ),
        "float16": float,
        "mm": matmul,
    }


def tensorflow(version: str, gpus: range) -> dict[str, Any]:
    def device(name: str) -> Any:
        use(*gpus)
        Build.placed_on = int(name.rpartition(":")[2])
        return contextlib.nullcontext()

    listing = Space(list_physical_devices=lambda _: list(gpus))
    return {
        "test": Space(is_built_with_cuda=lambda: not Build.is_cpu_only),
        "config": Space(
            experimental=listing,
            list_physical_devices=listing.list_physical_devices,
            set_soft_device_placement=bool,
            set_visible_devices=lambda *_: None,
        ),
        "device": device,
        "constant": lambda values: Tensor(values, Build.placed_on),
        # Layouts cancel out between the convolution's inputs and its result.
        "transpose": lambda tensor, _: tensor,
        "nn": Space(conv2d=conv),
        "matmul": matmul,
        **(graph_mode(gpus) if version.startswith("1.") else collective.tensorflow()),
    }


def graph_mode(gpus: range) -> dict[str, Any]:
    """TensorFlow 1, where a node of the graph is a function of what is fed."""

    def placeholder(_: Any) -> Any:
        def node(fed: Any) -> Tensor:
            return Tensor(fed[node], Build.placed_on)

        return node

    def later(operation: Any) -> Any:
        return lambda left, right, *_: lambda fed: operation(left(fed), right(fed))

    found = [Space(name=f"/device:GPU:{index}", device_type="GPU") for index in gpus]
    device_lib: Any = Space(list_local_devices=lambda: found)
    sys.modules["tensorflow.python.client.device_lib"] = device_lib
    session = Space(run=lambda nodes, fed: [node(fed) for node in nodes])
    return {
        "Graph": lambda: Space(as_default=contextlib.nullcontext),
        "Session": lambda config: contextlib.nullcontext(session),
        "ConfigProto": Space,
        "placeholder": placeholder,
        "float32": float,
        "nn": Space(conv2d=later(conv)),
        "matmul": later(matmul),
    }


def jax(version: str, gpus: range) -> dict[str, Any]:
    numpy: Any = Space(array=lambda values, _: Tensor(values), dot=matmul, full=lambda _, value: Tensor([value]))
    sys.modules["jax.numpy"] = numpy

    def devices() -> list[int]:
        use(*gpus)
        return list(gpus)

    return {
        "default_backend": lambda: "gpu" if devices() and os.environ.get("JAX_PLATFORMS") != "cpu" else "cpu",
        "devices": devices,
        "device_put": lambda tensor, gpu: Tensor(tensor.values, gpu),
        "lax": Space(conv=conv, psum=lambda tensor, _: Tensor(collective.summed(tensor.values))),
        "distributed": Space(
            initialize=lambda address, size, rank, local_device_ids: collective.join(address, rank, size)
        ),
        "pmap": lambda function, axis_name: function,
    }


def tensorflow_finds_libraries(version: str) -> bool:
    """As dlopen would: one that is loaded already, or is on LD_LIBRARY_PATH, or on the RUNPATH."""
    # The real one imports this before it loads any.
    importlib.util.find_spec("tensorflow.python")
    nvidia = Path(sys.modules["tensorflow"].__path__[0]).with_name("nvidia")
    searched = {Path(folder).resolve() for folder in os.environ.get("LD_LIBRARY_PATH", "").split(":")}
    needed = [
        file.resolve() for name in NOT_IN_RUNPATH.get(version, "").split() for file in nvidia.glob(f"{name}/lib/*")
    ]
    if all(file in loaded_libraries or file.parent in searched for file in needed):
        return True
    sys.stderr.write("Cannot dlopen some GPU libraries. Skipping registering GPU devices...\n")
    return False


def become(module: str, version: str, *, is_cpu_only: bool) -> None:
    Build.is_cpu_only = is_cpu_only
    lacks_libraries = module == "tensorflow" and not tensorflow_finds_libraries(version)
    gpus = range(0 if is_cpu_only or lacks_libraries or cuda_status() else len(visible_gpus()))
    vars(sys.modules[module]).update({"torch": torch, "tensorflow": tensorflow, "jax": jax}[module](version, gpus))


def libcuda() -> Any:
    if has_fault("libcuda-missing"):
        raise OSError("libcuda.so.1: cannot open shared object file: No such file or directory")
    memory = ctypes.c_uint32()

    def count(pointer: Any) -> int:
        pointer._obj.value = len(visible_gpus())
        return 0

    def get_device(pointer: Any, index: int) -> int:
        pointer._obj.value = index
        return 0

    def bus_id(text: Any, _: int, device: Any) -> int:
        text.value = f"0000:00:1{hosts_index(device.value)}.0".encode()
        return 0

    def fill(_: Any, word: Any, __: Any) -> int:
        memory.value = 0 if has_fault("wrong-numbers") else word.value
        return 0

    def copy(words: Any, *_: Any) -> int:
        words[:] = [memory.value] * len(words)
        return 0

    succeeding = ("cuCtxSetCurrent", "cuMemAlloc_v2")
    calls = {
        "cuInit": lambda _: cuda_status(),
        "cuDeviceGetCount": count,
        "cuDeviceGet": get_device,
        "cuDeviceGetPCIBusId": bus_id,
        "cuDevicePrimaryCtxRetain": lambda _, device: make_context(device.value),
        "cuMemsetD32_v2": fill,
        "cuMemcpyDtoH_v2": copy,
    }
    return Space(**calls, **dict.fromkeys(succeeding, lambda *_: 0))


def load_library(name: str) -> Any:
    """Return None for one that has no stand-in."""
    if name == "libcuda.so.1":
        return libcuda()
    # The simulated pip installs NVIDIA's libraries as empty files.
    if not Path(name).is_file() or Path(name).stat().st_size:
        return None
    loaded_libraries.add(Path(name).resolve())
    return Space()
