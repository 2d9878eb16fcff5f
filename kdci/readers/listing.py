"""Lists the files of a directory, a glob or a list of paths, with their partition values."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
lazy import glob
lazy from fnmatch import fnmatchcase
lazy from urllib.parse import unquote

from kdci.errors import DataError, InputChangedError
from kdci.text import normalize_label

# Written beside data files by Hadoop, Spark, object stores, file managers and Excel.
_MARKER = (
    r"\..*|~\$.*|_(SUCCESS|metadata|common_metadata|committed_.*|started_.*)|__MACOSX"
    r"|.*(\.crc|_\$folder\$|:Zone\.Identifier)|(?i:thumbs\.db|desktop\.ini)|Icon\r"
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
# The log of each table format in which a log determines the current files.
_TABLE_FORMATS = {
    "_delta_log": "a Delta Lake table",
    ".hoodie": "a Hudi table",
    "metadata": "an Iceberg table",
    "_spark_metadata": "the output of Spark's Structured Streaming",
}


class Part(NamedTuple):
    """One file of an input that has several."""

    path: str
    partition: dict[str, str]  # from the directories in its path, such as year=2024
    inode: int
    size: int
    modification_time: int

    def check_unchanged(self) -> None:
        try:
            status = os.stat(self.path)
        except OSError:
            raise InputChangedError.from_name(self.path) from None
        if (status.st_ino, status.st_size, status.st_mtime_ns) != self[2:]:
            raise InputChangedError.from_name(self.path)


class Listing:
    """The files that `paths` name, in their order, and by name within a directory or glob."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.parts: list[Part] = []
        self.skipped_paths: list[str] = []  # hidden by Spark's rule, but not known as markers
        self._checked_directories: set[str] = set()
        self._partitions: dict[str, dict[str, str]] = {}
        with _translate_errors():
            self._root = _find_root(paths)
            for path in paths:
                n_parts = len(self.parts)
                for match in expand_glob(path) if is_glob(path) else [path]:
                    self._add_path(match, ())
                if is_glob(path):  # `**` also matches the contents of the directories it matches
                    unique_parts = {part.path: part for part in self.parts[n_parts:]}
                    self.parts[n_parts:] = unique_parts.values()
                if len(self.parts) == n_parts:
                    raise DataError(self._describe_missing_files(path))

    def _describe_missing_files(self, path: str) -> str:
        if is_glob(path):
            return f"cannot read {path}: No such file or directory, and no match as a glob"
        skipped = f", apart from {self.skipped_paths[0]}" if self.skipped_paths else ""
        return f"{path} is a directory, and contains no data files{skipped}"

    def _add_path(self, path: str, ancestors: tuple[tuple[int, int], ...]) -> None:
        """Add a file, or a directory's files. Unlike `os.walk`, follow links and raise errors."""
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode):
            partition = self._get_partition(os.path.dirname(path))
            self.parts.append(
                Part(path, partition, status.st_ino, status.st_size, status.st_mtime_ns)
            )
            return
        if not stat.S_ISDIR(status.st_mode):
            raise DataError(f"{path} is not a regular file, so it can be read only on its own")
        if (identity := (status.st_dev, status.st_ino)) in ancestors:
            raise _create_cycle_error(path)
        self._reject_table_formats(os.path.realpath(path))
        for name in sorted(os.listdir(path)):
            if is_marker(name):
                continue
            if name.startswith("_") and "=" not in name:
                self.skipped_paths.append(os.path.join(path, name))
            else:
                self._add_path(os.path.join(path, name), (*ancestors, identity))

    def _get_partition(self, directory: str) -> dict[str, str]:
        if directory not in self._partitions:
            self._reject_table_formats(os.path.realpath(directory))
            names = os.path.relpath(directory or ".", self._root).split(os.sep)
            pairs = (name.split("=", 1) for name in names if "=" in name[1:])
            self._partitions[directory] = {
                _decode_name(key): _decode_name(value).replace(_NULL_PARTITION, "")
                for key, value in pairs
            }
        return self._partitions[directory]

    def _reject_table_formats(self, directory: str) -> None:
        if directory in self._checked_directories:
            return
        self._checked_directories.add(directory)
        for log, table_format in _TABLE_FORMATS.items():
            path = os.path.join(directory, log)
            if os.path.exists(path) and (
                log != "metadata" or glob.glob("*.metadata.json*", root_dir=path)
            ):
                raise DataError(
                    f"{directory} is {table_format}: its log, {log}, may exclude some of its "
                    "files and rows, and kdci does not read that log; "
                    "export the table to plain Parquet, or pass it to kdci as a data frame"
                )
        # A table's log also applies to its partitions, and to Iceberg's `data` directory.
        parent, name = os.path.split(directory)
        if "=" in name or name == "data":
            self._reject_table_formats(parent)


def is_marker(name: str) -> bool:
    """Return whether a file called `name` is hidden, or is known to contain no data."""
    return bool(re.fullmatch(_MARKER, name, re.DOTALL))


def is_glob(path: str) -> bool:
    """Return whether `path` is a pattern. A name that exists is literal."""
    return any(wildcard in path for wildcard in "*?[") and not os.path.lexists(path)


def expand_glob(pattern: str) -> list[str]:
    """Return the sorted matches, without markers. Unlike `glob.glob`, raise on read errors."""
    root, components = _split_glob(pattern)
    with _translate_errors():
        return sorted({*_iter_matches(root, components, ())}, key=lambda path: path.split(os.sep))


def is_covered_by_glob(path: str, pattern: str) -> bool:
    """Return whether `pattern` would read the file `path`, which need not exist."""
    root, components = _split_glob(pattern)
    expression = glob.translate("/".join(components), recursive=True)
    # A link may lead into the pattern's directory, or out of it.
    for resolve in (os.path.abspath, os.path.realpath):
        relative_path = os.path.relpath(resolve(path), resolve(root or "."))
        while relative_path and not relative_path.startswith("../"):
            if re.match(expression, relative_path):
                return True
            relative_path = os.path.dirname(relative_path)
    return False


def _split_glob(pattern: str) -> tuple[str, list[str]]:
    """Return the literal directory at the start of `pattern`, and the components after it."""
    root, components = pattern.rstrip(os.sep), list[str]()
    while is_glob(root):
        root, name = os.path.split(root)
        components.insert(0, name)
    return root, components


def _iter_matches(path: str, components: list[str], ancestors: tuple[str, ...]) -> Iterator[str]:
    if not components:
        yield path or "."
        return
    if not os.path.isdir(path or "."):
        return
    pattern, *rest = components
    if pattern == "**":
        if (target := os.path.realpath(path)) in ancestors:
            raise _create_cycle_error(path)
        ancestors += (target,)
        yield from _iter_matches(path, rest, ())
        if not rest:
            return
    elif os.path.lexists(literal := os.path.join(path, pattern)):
        yield from _iter_matches(literal, rest, ())
        return
    for name in os.listdir(path or "."):
        child = os.path.join(path, name)
        if is_marker(name) and not (pattern.startswith(".") and name.startswith(".")):
            continue
        if name == "_temporary":  # the uncommitted output of Spark
            continue
        if pattern == "**":
            yield from _iter_matches(child, components, ancestors)
        elif fnmatchcase(name, pattern):
            yield from _iter_matches(child, rest, ())


def _find_root(paths: Sequence[str]) -> str:
    """Return the directory below which names such as year=2024 are partitions."""
    if len(paths) == 1 and (is_glob(paths[0]) or os.path.isdir(paths[0])):
        return _split_glob(paths[0])[0] or ("/" if os.path.isabs(paths[0]) else ".")
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths])
    while "=" in os.path.basename(root):  # the columns must not depend on which files are listed
        root = os.path.dirname(root)
    return root


def _decode_name(name: str) -> str:
    return normalize_label(unquote(os.fsencode(name)).replace("\0", "%00"))


def _create_cycle_error(path: str) -> DataError:
    target = os.path.realpath(path)
    return DataError(f"{path} leads back to {target}: the symbolic links form a cycle")


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(f"cannot read {error.filename}: {error.strerror}") from None
