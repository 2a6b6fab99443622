"""Device selection, and checks that a model fits the machine's memory, disk and speed."""

import shutil
import timeit
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil
import torch

from harness.errors import VerdictsError
from harness.models.config import UNSUPPORTED_ADVICE, create_load_error, load_config, select_auto_class
from harness.models.runtime import RuntimeConfig
from harness.spec import Model

BYTES_PER_GB = 1e9
MEMORY_OVERHEAD_FACTOR = 1.1  # bytes of memory per byte of weights, at the smallest batch size
MIN_STORED_BYTES_PER_PARAMETER = 2
# These rates are optimistic, so that only an infeasible run is rejected. Most CPUs emulate half precision.
FLOPS_PER_THREAD = {"float32": 60e9, "bfloat16": 10e9, "float16": 10e9}
FLOPS_PER_PARAMETER_PER_TOKEN = 2
MAX_IMPLICIT_CPU_HOURS = 24  # a longer CPU run requires an explicit device
MATMUL_TIME_FRACTION = 0.6  # the part of a run that its matrix products would take at the measured rate
CPU_PROBE_SIZE = 512
ACCELERATOR_PROBE_SIZE = 4096
PROBE_REPEAT_COUNT = 8


def select_devices(config: RuntimeConfig) -> list[torch.device]:
    """Return the devices for this process, and limit its CPU threads to its share among `config.worker_count`.

    The default for `config.device` is CUDA, then MPS, then the CPU. "cuda" selects this worker's share of the GPUs.
    """
    if config.worker_count > 1:
        torch.set_num_threads(max(1, _get_initial_thread_count() // config.worker_count))
    device_name = config.device or _detect_device_type()
    try:
        if device_name != "cuda":
            return [torch.empty(0, device=device_name).device]
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        cause = str(error).partition("\n")[0]
        raise VerdictsError(f"Device {device_name} cannot be used: {cause}. Try cuda, cuda:N, mps or cpu.") from None
    gpu_count = torch.cuda.device_count()
    if gpu_count < config.worker_count:
        raise VerdictsError(
            f"{config.worker_count} workers need a GPU each, but the GPU count is {gpu_count}. Use -n {gpu_count}."
        )
    return [torch.device("cuda", index) for index in range(config.worker_index, gpu_count, config.worker_count)]


def _detect_device_type() -> str:
    if torch.cuda.is_available():
        return "cuda"
    if torch.mps.is_available():
        return "mps"
    return "cpu"


@cache
def _get_initial_thread_count() -> int:
    """Return torch's thread count from before `select_devices` first lowered it."""
    return torch.get_num_threads()


def get_device_name(device: torch.device) -> str:
    """Return the product name of a CUDA `device`, since GPU models round differently, or else its type."""
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def get_free_memory(device: torch.device) -> int:
    """Return the number of bytes that this process can still allocate on `device`."""
    if device.type == "cuda":
        cached_bytes = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return int(torch.cuda.mem_get_info(device)[0] + cached_bytes)
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    free_bytes: int = psutil.virtual_memory().available
    # psutil reports the host's memory, which ignores a container's limit.
    with suppress(OSError, ValueError):
        container_limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        free_bytes = min(free_bytes, container_limit - psutil.Process().memory_info().rss)
    return free_bytes


def count_parameters(directory: Path, model: Model) -> int:
    """Count the parameters of `model` from the config in `directory`, without reading its weights."""
    config = load_config(directory, model)
    try:
        with torch.device("meta"):
            return int(
                select_auto_class(config).from_config(config, trust_remote_code=model.remote_code).num_parameters()
            )
    except (ValueError, ImportError, OSError) as error:
        raise create_load_error(directory, model, error, UNSUPPORTED_ADVICE) from None


def estimate_memory_bytes(parameter_count: int, model: Model) -> float:
    return float(MEMORY_OVERHEAD_FACTOR * parameter_count * getattr(torch, model.dtype).itemsize)


def estimate_token_seconds(parameter_count: int, model: Model, config: RuntimeConfig) -> float:
    """Return the time that `model` takes per prompt token, from the speed of a matrix product on this machine."""
    flops = _measure_flops(select_devices(config)[0], model.dtype)
    return FLOPS_PER_PARAMETER_PER_TOKEN * parameter_count / (MATMUL_TIME_FRACTION * flops)


@cache
def _measure_flops(device: torch.device, dtype: str) -> float:
    size = CPU_PROBE_SIZE if device.type == "cpu" else ACCELERATOR_PROBE_SIZE
    matrix = torch.ones(size, size, device=device, dtype=getattr(torch, dtype))
    durations = timeit.repeat(lambda: (matrix @ matrix)[0, 0].item(), number=1, repeat=PROBE_REPEAT_COUNT)
    return 2 * size**3 / min(durations)


def estimate_download_bytes(parameter_count: int) -> int:
    """Return a lower bound on the size of the weight files."""
    return MIN_STORED_BYTES_PER_PARAMETER * parameter_count


def check_resources(
    directory: Path, model: Model, config: RuntimeConfig, estimated_token_count: int, needs_download: bool
) -> None:
    """Raise `VerdictsError` if `model` is unsupported, exceeds the free memory or disk space, or is too slow.

    Args:
        directory: The directory that holds the model's config, and that will receive its weights.
        estimated_token_count: The approximate number of tokens to process. It matters only if no GPU was found and
            `config.device` is None.
        needs_download: Whether the weights are not on disk yet.
    """
    parameter_count = count_parameters(directory, model)
    devices = select_devices(config)
    _check_memory(model, parameter_count, devices)
    if devices[0].type == "cpu" and config.device is None:
        _check_cpu_time(model, parameter_count, estimated_token_count)
    if needs_download:
        _check_disk_space(model, parameter_count, directory)


def _check_memory(model: Model, parameter_count: int, devices: list[torch.device]) -> None:
    required_bytes = estimate_memory_bytes(parameter_count, model)
    free_bytes = sum(get_free_memory(device) for device in devices)
    if required_bytes > free_bytes:
        raise VerdictsError(
            f"{model.id} won't fit in memory: in {model.dtype} it needs {required_bytes / BYTES_PER_GB:.1f} GB, and "
            f"{', '.join(map(str, devices))} has {free_bytes / BYTES_PER_GB:.1f} GB free. "
            "Run it on a GPU with more memory, or on several."
        )


def _check_cpu_time(model: Model, parameter_count: int, estimated_token_count: int) -> None:
    operation_count = FLOPS_PER_PARAMETER_PER_TOKEN * parameter_count * estimated_token_count
    hours = operation_count / (FLOPS_PER_THREAD[model.dtype] * torch.get_num_threads()) / 3600
    if hours > MAX_IMPLICIT_CPU_HOURS:
        raise VerdictsError(
            f"No GPU was found, and on this CPU {model.id} would take about {hours / 24:.1f} days. "
            "Run it on a GPU, or pass --verdicts-device cpu to run it anyway."
        )


def _check_disk_space(model: Model, parameter_count: int, directory: Path) -> None:
    download_bytes = estimate_download_bytes(parameter_count)
    free_bytes = shutil.disk_usage(directory).free
    if free_bytes < download_bytes:
        raise VerdictsError(
            f"{model.id} is a download of at least {download_bytes / BYTES_PER_GB:.1f} GB, and {directory} has "
            f"{free_bytes / BYTES_PER_GB:.1f} GB free. Free disk space, or set HF_HOME to a directory on a larger disk."
        )
