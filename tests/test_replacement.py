"""Output replacement never overwrites the input, is durable and preserves permissions."""

import errno
import os
import pickle
import stat
import struct
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import kdci
from kdci.writers.destination import open_destination
from tests.harness import run_cli

TEXT = "1 2\n1 2\n3\n"
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and POSIX ACLs")


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def output_path(tmp_path):
    (tmp_path / "out").write_text("earlier")
    return tmp_path / "out"


def replace_file(path):
    with open_destination(str(path)) as destination:
        destination.write(b"new")


@pytest.mark.parametrize("name", ["data", "symlink", "hard_link", "renamed"])
def test_python_results_do_not_overwrite_input(name, tmp_path):
    (tmp_path / "data").write_text(TEXT)
    os.symlink("data", "symlink")
    os.link("data", "hard_link")
    result = kdci.mine("data", 1)
    results = [
        result,
        result[:1],
        pickle.loads(pickle.dumps(result)),
        kdci.rules("data", 1),
    ]
    results += kdci.mine_batches("data", 1)
    if name == "renamed":
        os.rename("data", name)
    os.chdir("..")
    for variant in results:
        with pytest.raises(kdci.UsageError, match="same file"):
            variant.write(tmp_path / name)
    assert (tmp_path / name).read_text() == TEXT


@pytest.mark.parametrize("path", ["data/0.pq", "linked.pq", "linked/2.pq", "linked/new.pq"])
def test_input_directory_parts_are_not_overwritten(path):
    os.mkdir("data")
    os.mkdir("linked")
    for part in ("data/0.pq", "linked.pq", "linked/2.pq"):
        pq.write_table(pa.table({"items": [["a", "b"]]}), part)
    os.symlink("../linked.pq", "data/1.pq")
    os.symlink("../linked", "data/more")
    assert run_cli("mine", "data", 1, path).returncode == 2
    with pytest.raises(kdci.UsageError, match="DATA"):
        kdci.mine("data", 1).write(path)


@linux_only
def test_failed_histogram_or_stats_write_preserves_output(output_path, tmp_path):
    with open("/dev/full", "w") as full_device:
        histogram = run_cli(
            "mine", "-", 2, output_path, "--stats", "stats", text=TEXT, stdout=full_device
        )
    stats = run_cli("mine", "-", 2, output_path, "--stats", "/dev/full", text=TEXT)
    assert (histogram.returncode, stats.returncode) == (1, 1)
    assert (os.listdir(tmp_path), output_path.read_text()) == (["out"], "earlier")


def test_closed_histogram_pipe_still_replaces_output(output_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = run_cli("mine", "-", 2, output_path, "--stats", "-", text=TEXT, stdout=write_end)
    os.close(write_end)
    assert (result.returncode, output_path.read_text().count("\n")) == (0, 3)


def test_fsync_file_before_rename_and_directory_after(output_path, monkeypatch):
    synced = []

    def record_fsync(descriptor):
        status = os.fstat(descriptor)
        synced.append(
            ("directory" if stat.S_ISDIR(status.st_mode) else "file", output_path.read_text())
        )

    monkeypatch.setattr(os, "fsync", record_fsync)
    replace_file(output_path)
    assert synced[-2:] == [("file", "earlier"), ("directory", "new")]


def test_failed_fsync_preserves_old_file(output_path, monkeypatch):
    def fail_fsync(_descriptor):
        raise OSError(errno.EIO, "")

    monkeypatch.setattr(os, "fsync", fail_fsync)
    with pytest.raises(kdci.ResourceError, match="Input/output error"):
        replace_file(output_path)
    assert (os.listdir(), output_path.read_text()) == (["out"], "earlier")


def build_acl(group_bits, other_bits):
    """Encode user::rw, user:1234:rw, group::`group_bits`, mask::rw, other::`other_bits`."""
    entries = [(1, 6, -1), (2, 6, 1234), (4, group_bits, -1), (16, 6, -1), (32, other_bits, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@linux_only
def test_acl_is_preserved(output_path):
    os.setxattr(output_path, ACCESS_ACL, build_acl(0, 0))
    replace_file(output_path)
    assert os.getxattr(output_path, ACCESS_ACL) == build_acl(0, 0)


@linux_only
def test_default_acl_applies_to_new_files_only(output_path, tmp_path):
    output_path.chmod(0o640)
    os.setxattr(tmp_path, DEFAULT_ACL, build_acl(4, 0))
    replace_file(output_path)
    replace_file("new")
    assert (ACCESS_ACL in os.listxattr(output_path), stat.S_IMODE(output_path.stat().st_mode)) == (
        False,
        0o640,
    )
    assert os.getxattr("new", ACCESS_ACL) == build_acl(4, 0)


@linux_only
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can chown to an arbitrary group")
def test_permissions_are_restricted_when_chown_fails(output_path, monkeypatch):
    def deny_fchown(*_):
        raise PermissionError

    os.chown(output_path, 1234, 1234)
    output_path.chmod(0o664)
    replace_file(output_path)
    assert (output_path.stat().st_uid, output_path.stat().st_gid) == (1234, 1234)
    monkeypatch.setattr(os, "fchown", deny_fchown)
    replace_file(output_path)
    assert stat.S_IMODE(output_path.stat().st_mode) == 0o644
    os.chown(output_path, 1234, 1234)
    os.setxattr(output_path, ACCESS_ACL, build_acl(4, 6))
    replace_file(output_path)
    assert os.getxattr(output_path, ACCESS_ACL) == build_acl(0, 4)
