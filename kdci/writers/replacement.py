"""Replaces a file atomically and durably, through a temporary file in its directory."""

import errno
import os
import stat
import sys
import threading
from contextlib import suppress
lazy import struct

SYNC_INTERVAL_SECONDS = 0.05

_ACL_ATTRIBUTE = "system.posix_acl_access"
# From linux/posix_acl_xattr.h: a version, and then entries of a tag, permission bits and an id.
_ACL_HEADER_SIZE = 4
_ACL_ENTRY = "<HHI"
_ACL_GROUP_OBJ, _ACL_OTHER = 0x04, 0x20


class FileReplacement:
    """Write to `descriptor`, then `prepare`, `commit` and `close`. Failures are OSErrors."""

    def __init__(self, path: str) -> None:
        exists = os.path.exists(path)
        if exists and not os.access(path, os.W_OK):
            raise OSError(errno.EACCES, path)
        if not os.path.basename(path):
            raise OSError(errno.EISDIR if path else errno.ENOENT, path)
        self._target_path = os.path.realpath(path)
        self._directory = os.path.dirname(self._target_path)
        self._temporary_path = os.path.join(self._directory, f".kdci-{os.urandom(6).hex()}.part")
        mode = 0o600 if exists else 0o666
        self._is_unnamed = False
        # An O_TMPFILE is removed even after SIGKILL, but only some file systems support it.
        if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
            with suppress(OSError):
                self.descriptor = os.open(self._directory, os.O_WRONLY | os.O_TMPFILE, mode)
                self._is_unnamed = True
        if not self._is_unnamed:
            self.descriptor = os.open(
                self._temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode
            )
        self._sync_error: OSError | None = None
        self._write_finished = threading.Event()
        self._sync_thread = threading.Thread(target=self._sync_periodically, daemon=True)
        with suppress(RuntimeError):  # without the thread, the final fsync only takes longer
            self._sync_thread.start()

    def _sync_periodically(self) -> None:
        """Overlap write-back with the run. Save any error, which the kernel reports only once."""
        try:
            while not self._write_finished.wait(SYNC_INTERVAL_SECONDS):
                os.fsync(self.descriptor)
        except OSError as error:
            self._sync_error = error

    def prepare(self) -> None:
        """Sync the temporary file, and perform every other fallible step before the rename."""
        self._write_finished.set()
        if self._sync_thread.is_alive():
            self._sync_thread.join()
        if self._sync_error:
            raise self._sync_error
        if os.path.exists(self._target_path):
            copy_permissions(self._target_path, self.descriptor)
        os.fsync(self.descriptor)
        if self._is_unnamed:
            # Any src_dir_fd selects linkat, which follows the link; the path is absolute.
            source = f"/proc/self/fd/{self.descriptor}"
            os.link(source, self._temporary_path, src_dir_fd=self.descriptor)

    def commit(self) -> None:
        os.replace(self._temporary_path, self._target_path)
        # The file is replaced, so a directory that cannot be read or synced must not fail the run.
        with suppress(OSError):
            directory = os.open(self._directory, os.O_RDONLY)
            try:
                os.fsync(directory)
            finally:
                os.close(directory)

    def close(self) -> None:
        self._write_finished.set()
        with suppress(OSError):
            os.unlink(self._temporary_path)
        with suppress(OSError):
            os.close(self.descriptor)


def copy_permissions(path: str, descriptor: int) -> None:
    """Copy the owner, mode and ACL of `path` to `descriptor`, which keeps mode 0600 on failure."""
    with suppress(OSError):
        status, acl = os.stat(path), _read_acl(path)
        mode = status.st_mode & 0o777
        with suppress(OSError):
            os.fchown(descriptor, -1, status.st_gid)
        if os.fstat(descriptor).st_gid != status.st_gid:
            # Members of the old group become others, and others may be in the new group.
            common_bits = mode >> 3 & mode & 0o7
            if acl:
                acl, common_bits = _revoke_group(acl, common_bits)
            mode = mode & 0o700 | (mode & stat.S_IRWXG if acl else common_bits << 3) | common_bits
        if acl:
            os.setxattr(descriptor, _ACL_ATTRIBUTE, acl)
        elif _read_acl(descriptor):  # inherited from the directory's default ACL
            os.removexattr(descriptor, _ACL_ATTRIBUTE)
        os.fchmod(descriptor, mode)
        try:
            os.fchown(descriptor, status.st_uid, -1)
        except OSError:
            # The owner's bits now apply to this user.
            granted = sum(bit for bit in (os.R_OK, os.W_OK, os.X_OK) if os.access(path, bit))
            os.fchmod(descriptor, mode & 0o077 | granted << 6)


def _read_acl(file: str | int) -> bytes:
    if sys.platform == "linux":
        with suppress(OSError):
            return os.getxattr(file, _ACL_ATTRIBUTE)
    return b""


def _revoke_group(acl: bytes, other_bits: int) -> tuple[bytes, int]:
    """Return `acl` without rights for the owning group, and `other_bits` masked by those rights."""
    result = acl[:_ACL_HEADER_SIZE]
    for tag, bits, identifier in struct.iter_unpack(_ACL_ENTRY, acl[_ACL_HEADER_SIZE:]):
        if tag == _ACL_GROUP_OBJ:
            other_bits &= bits
        new_bits = {_ACL_GROUP_OBJ: 0, _ACL_OTHER: other_bits}.get(tag, bits)
        result += struct.pack(_ACL_ENTRY, tag, new_bits, identifier)
    return result, other_bits
