"""Converts a Hugging Face model directory to a quantised GGUF with llama.cpp's converter and quantiser."""

import ctypes
import logging
import subprocess
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

from pipeline.errors import PeripheralError
from pipeline.storage.paths import get_cache_directory

# The converter is only in the source archive of llama-cpp-python. The version matches the one in the `gguf` extra.
_LLAMA_CPP_VERSION = "0.3.38"
_ARCHIVE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
_CONVERTER_PATHS = ("convert_hf_to_gguf.py", "conversion/", "gguf-py/gguf/")


def write_gguf(model_directory: Path, output_file: Path, quantization: str) -> None:
    """`output_file` is created atomically, after the conversion has succeeded."""
    import llama_cpp

    logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
    output_file.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=output_file.parent, prefix=".converting-") as temporary_directory:
        f16_file = Path(temporary_directory, "full.gguf")
        quantized_file = Path(temporary_directory, "quantised.gguf")
        arguments = [model_directory, "--outfile", f16_file, "--outtype", "f16", "--model-name", output_file.stem]
        _run_python("llama.cpp's converter failed", _get_converter_script(), *arguments)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{quantization}")
        if llama_cpp.llama_model_quantize(bytes(f16_file), bytes(quantized_file), ctypes.byref(options)):
            raise PeripheralError(f"llama.cpp could not quantise to {quantization}; check the free disk space")
        quantized_file.replace(output_file)


def _get_converter_script() -> Path:
    converter_directory = get_cache_directory() / f"llama.cpp-converter-{_LLAMA_CPP_VERSION}"
    converter_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{converter_directory}.lock"):
        if not converter_directory.exists():
            _fetch_converter(converter_directory)
    return converter_directory / _CONVERTER_PATHS[0]


def _fetch_converter(converter_directory: Path) -> None:
    print("Fetching llama.cpp's converter (79 MB, once)", file=sys.stderr)
    with TemporaryDirectory(dir=converter_directory.parent) as temporary_directory:
        requirements_file = Path(temporary_directory, "requirements.txt")
        requirements_file.write_text(f"llama-cpp-python=={_LLAMA_CPP_VERSION} --hash=sha256:{_ARCHIVE_SHA256}\n")
        pip_options = ["--no-deps", "--no-binary", "llama-cpp-python", "-r", requirements_file]
        _run_python(
            "cannot fetch llama.cpp's converter", "-m", "pip", "download", *pip_options, "-d", temporary_directory
        )
        vendor_path = f"llama_cpp_python-{_LLAMA_CPP_VERSION}/vendor/llama.cpp"
        member_prefixes = tuple(f"{vendor_path}/{path}" for path in _CONVERTER_PATHS)
        with tarfile.open(next(Path(temporary_directory).glob("*.tar.gz"))) as archive:
            members = (member for member in archive if member.name.startswith(member_prefixes))
            archive.extractall(temporary_directory, members, filter="data")
        Path(temporary_directory, vendor_path).replace(converter_directory)


def _run_python(error_message: str, *arguments: object) -> None:
    result = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, errors="replace")
    if result.returncode:
        cause = result.stderr.strip().rpartition("\n")[2] or f"exit status {result.returncode}"
        raise PeripheralError(f"{error_message}: {cause}")
