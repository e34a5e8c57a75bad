"""GPU libraries, as far as a probe uses them. The arithmetic is real and on the CPU.

flash-attn and ONNX Runtime behave as the real ones do. The others import, and have nothing in them.
"""

import importlib
import importlib.machinery
import math
import sys
from pathlib import Path
from types import ModuleType
from types import SimpleNamespace as Space
from typing import Any


def installed(pattern: str) -> list[Path]:
    return [path for folder in sys.path if folder.endswith("site-packages") for path in Path(folder).glob(pattern)]


def flash_attn_func(queries: Any, keys: Any, values: Any) -> Any:
    frameworks: Any = importlib.import_module("simulated_frameworks")
    if float(frameworks.facts()["capability"]) < 8:
        raise RuntimeError("FlashAttention only supports Ampere GPUs or newer.")
    query_rows, key_rows, value_rows = ([head for [head] in tensor.values[0]] for tensor in (queries, keys, values))
    rows = []
    for query in query_rows:
        scores = [sum(a * b for a, b in zip(query, key, strict=True)) / math.sqrt(len(query)) for key in key_rows]
        weights = [math.exp(score) / sum(map(math.exp, scores)) for score in scores]
        columns = zip(*value_rows, strict=True)
        rows.append([sum(a * b for a, b in zip(weights, column, strict=True)) for column in columns])
    return frameworks.kernel(rows, queries.gpu)


def onnxruntime() -> dict[str, Any]:
    """The package for the CPU lacks the CUDA provider. A session runs mul_1.onnx, an example that both ship."""
    frameworks: Any = importlib.import_module("simulated_frameworks")
    providers = ["CUDAExecutionProvider"] if installed("onnxruntime?gpu-*.dist-info") else []
    datasets: Any = Space(get_example=str)
    sys.modules["onnxruntime.datasets"] = datasets

    def run(_: Any, inputs: Any) -> Any:
        frameworks.use(0)
        values = [value for row in inputs["X"] for value in row]
        return [frameworks.kernel([value * weight for weight, value in enumerate(values, 1)], 0)]

    session = Space(get_providers=lambda: providers, disable_fallback=lambda: None, run=run)
    return {"get_available_providers": lambda: providers, "InferenceSession": lambda *_, **__: session}


class Loader:
    """Imports a library in place of the empty module that the simulated pip installed for it."""

    def create_module(self, _: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        exec(Path(str(module.__spec__.origin)).read_text(), vars(module))
        if module.__name__ in ("flash_attn", "flash_attn_interface"):
            vars(module)["flash_attn_func"] = flash_attn_func
        elif module.__name__ == "onnxruntime":
            vars(module).update(onnxruntime())


def find_spec(name: str, folder: str) -> importlib.machinery.ModuleSpec | None:
    files = installed(f"{folder}/__init__.py")
    # A test may have put its own code there, to break the library.
    if not files or len(files[0].read_text().splitlines()) > 2:
        return None
    loader: Any = Loader()
    return importlib.machinery.ModuleSpec(name, loader, origin=str(files[0]), is_package=True)
