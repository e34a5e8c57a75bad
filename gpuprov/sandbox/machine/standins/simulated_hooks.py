"""Puts the stand-ins for libcuda and the GPU libraries in the way of a Python's imports.

Each env runs this as Python starts, so it imports them only once a program asks for one.
"""

import ctypes
import sys

# An installed package's folder is named after the package, and the real module sometimes is not.
FOLDERS = {
    "flash_attn": "flash_attn",
    "flash_attn_interface": "flash_attn_3",
    "flashinfer": "flashinfer_python",
    "llama_cpp": "llama_cpp_python",
    "onnxruntime": "onnxruntime",
    "cupy": "cupy_cuda1?x",
    **{name: f"{name}_cu1?" for name in ("cudf", "cuml", "cugraph", "cuvs", "tensorrt")},
}


class Finder:
    def find_spec(self, name: str, *_: object) -> object:
        return __import__("gpu_libraries").find_spec(name, FOLDERS[name]) if name in FOLDERS else None


def install() -> None:
    """A shared library would take a compiler, so ctypes is asked instead."""
    vars(sys)["meta_path"].insert(0, Finder())
    real = vars(ctypes)["CDLL"]

    def load(name: object, *rest: object, **more: object) -> object:
        is_nvidias = name == "libcuda.so.1" or "/nvidia/" in str(name)
        return (is_nvidias and __import__("simulated_frameworks").load_library(str(name))) or real(name, *rest, **more)

    vars(ctypes)["CDLL"] = load
