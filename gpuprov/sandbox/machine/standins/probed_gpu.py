"""A simulated GPU under a real Python and a real PyTorch, for gpuprov's probe alone. The arithmetic is on the CPU.

The build's own CUDA version and architectures count, so a build that does not fit the GPU fails as it would on one.
"""

import importlib
import importlib.util
from pathlib import Path
from typing import Any

frameworks: Any = importlib.import_module("simulated_frameworks")


def show(probed: str) -> None:
    if probed == "driver":
        importlib.import_module("simulated_hooks").install()
        return
    found = importlib.util.find_spec("torch")
    # The stand-in for PyTorch, which has its own GPU, is a single file.
    if found and found.origin and Path(found.origin).with_name("cuda").is_dir():
        _show_to_torch(importlib.import_module("torch"))


def _show_to_torch(torch: Any) -> None:
    if torch.version.cuda is None or frameworks.cuda_status():
        return
    major, minor = map(int, frameworks.facts()["capability"].split("."))
    code = [flag.rstrip("af").split("_") for flag in torch._C._cuda_getArchFlags().split()]
    has_code = any(
        int(number) <= major * 10 + minor and (kind == "compute" or int(number) // 10 == major) for kind, number in code
    )
    current = 0

    def to_gpu(tensor: Any, index: int = 0) -> Any:
        nonlocal current
        if not has_code:
            raise RuntimeError(frameworks.NO_KERNEL)
        frameworks.use(index)
        current = index
        return tensor

    torch.cuda.is_available = lambda: True
    torch.cuda.device_count = lambda: len(frameworks.visible_gpus())
    torch.Tensor.cuda = to_gpu
    torch.Tensor.get_device = lambda _: current
