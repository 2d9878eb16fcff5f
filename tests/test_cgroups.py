"""Default memory and thread limits from cgroups, on mock file systems."""

import os

import pytest

from kdci.runtime import machine

MIB = 1 << 20


@pytest.fixture
def mount_cgroup(tmp_path, monkeypatch):
    def mount(membership, file_system, files, root="/"):
        directory = tmp_path / "mount point"
        escaped_directory = str(directory).replace(" ", r"\040")
        contents = {
            tmp_path / "meminfo": "MemAvailable: 8388608 kB\n",
            tmp_path / "self/cgroup": f"{membership}\n",
            tmp_path / "self/mountinfo": "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"30 20 0:26 {root} {escaped_directory} rw shared:4 - {file_system}\n",
            **{directory / name: f"{text}\n" for name, text in files.items()},
        }
        for path, text in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)

    monkeypatch.setattr(machine, "PROC", str(tmp_path))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return mount


@pytest.mark.parametrize("limited_directory", ["", "a b/", "a b/c:d/"])
@pytest.mark.parametrize("limits", [("max", 256 * MIB), (256 * MIB, "max"), (1 << 30, 256 * MIB)])
def test_v2_memory_is_lowest_limit_minus_unreclaimable_usage(
    mount_cgroup, limited_directory, limits
):
    files = {
        "memory.max": limits[0],
        "memory.high": limits[1],
        "memory.current": 200 * MIB,
        "memory.stat": f"anon {50 * MIB}\ninactive_file {60 * MIB}\nactive_file {90 * MIB}",
    }
    mount_cgroup(
        "0::/a b/c:d", "cgroup2 none rw", {limited_directory + k: v for k, v in files.items()}
    )
    assert machine.get_available_memory() == 206 * MIB


def test_v1_memory_limit_below_bind_mount_root(mount_cgroup):
    files = {
        "job/memory.limit_in_bytes": 256 * MIB,
        "job/memory.usage_in_bytes": 100 * MIB,
        "job/memory.stat": f"active_file 0\ntotal_active_file {90 * MIB}",
    }
    mount_cgroup("4:memory:/docker/1/job", "cgroup cgroup rw,memory", files, root="/docker/1")
    assert machine.get_available_memory() == 246 * MIB


@pytest.mark.parametrize(
    ("membership", "file_system", "files"),
    [
        ("0::/job", "cgroup2 cgroup2 rw", {"job/cpu.max": "250000 100000"}),
        (
            "3:cpuacct,cpu:/job",
            "cgroup cgroup rw,cpu,cpuacct",
            {"job/cpu.cfs_quota_us": 250_000, "job/cpu.cfs_period_us": 100_000},
        ),
    ],
)
def test_cpu_quota_limits_core_count(mount_cgroup, membership, file_system, files):
    mount_cgroup(membership, file_system, files)
    assert machine.get_available_cores.__wrapped__() == 3
