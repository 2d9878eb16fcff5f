"""The cores, memory and disk space available to this process, within its cgroup limits."""

import os
import resource
import sys
from collections.abc import Iterator
from functools import cache

PROC = "/proc"
# For cgroup v2 and v1: the limit files, the usage file, and the key prefix in memory.stat.
_MEMORY_FILES = (
    (("memory.max", "memory.high"), "memory.current", ""),
    (("memory.limit_in_bytes",), "memory.usage_in_bytes", "total_"),
)


@cache
def get_available_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for cgroup in _find_cgroups("cpu"):
        quota = _read_tokens(f"{cgroup}/cpu.max") or [
            *_read_tokens(f"{cgroup}/cpu.cfs_quota_us"),
            *_read_tokens(f"{cgroup}/cpu.cfs_period_us"),
        ]
        if quota and quota[0].isdigit():
            cores = min(cores, -(-int(quota[0]) // int(quota[1])))
    return cores


def get_available_memory() -> int:
    kibibytes = _read_integer_field(f"{PROC}/meminfo", "MemAvailable:")
    available = 1024 * kibibytes or os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for cgroup in _find_cgroups("memory"):
        for limit_files, usage_file, prefix in _MEMORY_FILES:
            tokens = [token for name in limit_files for token in _read_tokens(f"{cgroup}/{name}")]
            if limits := [int(token) for token in tokens if token.isdigit()]:
                used = sum(map(int, _read_tokens(f"{cgroup}/{usage_file}")))
                for reclaimable in ("active_file", "inactive_file"):
                    used -= _read_integer_field(f"{cgroup}/memory.stat", prefix + reclaimable)
                available = min(available, min(limits) - max(used, 0))
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    return available if address_space == resource.RLIM_INFINITY else min(available, address_space)


def get_free_space(file: str | int) -> int | None:
    """Return the bytes available to this user on the file system, or None if unknown."""
    try:
        statistics = os.statvfs(file)
    except OSError:
        return None
    # Root may use the reserved blocks.
    block_count = statistics.f_bavail if os.geteuid() else statistics.f_bfree
    return block_count * statistics.f_frsize if statistics.f_blocks else None


def get_resident_size() -> int:
    """Return the resident set size of this process in bytes, or 0 if unknown."""
    return 1024 * _read_integer_field("/proc/self/status", "VmRSS:")


def _find_cgroups(controller: str) -> Iterator[str]:
    """Yield the v1 and v2 directories of the process's cgroup and of its mounted ancestors."""
    paths = {}
    for line in _read_text(f"{PROC}/self/cgroup").split("\n"):
        controllers, _, path = line.partition(":")[2].partition(":")
        if path and (not controllers or controller in controllers.split(",")):
            paths["cgroup" if controllers else "cgroup2"] = path.rstrip("/") + "/"
    for line in _read_text(f"{PROC}/self/mountinfo").split("\n"):
        mount, _, file_system = (part.split(" ") for part in line.partition(" - "))
        mount_type, options = file_system[0], file_system[-1].split(",")
        if mount_type in paths and (mount_type == "cgroup2" or controller in options):
            root, directory = map(_unescape_octal, mount[3:5])
            if paths[mount_type].startswith(root := root.rstrip("/") + "/"):
                for name in paths[mount_type].removeprefix(root).split("/"):
                    yield directory
                    directory += f"/{name}"


def _unescape_octal(field: str) -> str:
    """Decode the three-digit octal escapes of white space and backslashes in mountinfo."""
    first, *escaped = field.split("\\")
    return first + "".join(chr(int(part[:3], 8)) + part[3:] for part in escaped)


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


def _read_tokens(path: str) -> list[str]:
    return _read_text(path).split()


def _read_integer_field(path: str, name: str) -> int:
    tokens = _read_tokens(path)
    return int(tokens[tokens.index(name) + 1]) if name in tokens else 0
