"""The files of a Parquet table."""

import os
from typing import BinaryIO

from kdci.readers.parts import PartSet, check_container, open_part
from kdci.readers.streams import Container, DataStream
from kdci.runtime.resources import Resources


class ParquetFiles:
    """A single stream. Files are identified by their index."""

    def __init__(self, stream: DataStream, resources: Resources) -> None:
        self.name, self._stream = stream.name, stream
        self.partitions: list[dict[str, str]] = [{}]
        self.details: list[str] = []
        self._file = stream.to_seekable_file(resources.temp_dir)

    def get_name(self, index: int) -> str:
        return self.name

    def open(self, index: int) -> str | BinaryIO:
        return self._file

    def check_unchanged(self, index: int) -> None:
        self._stream.check_unchanged()


class ParquetParts(ParquetFiles):
    def __init__(self, part_set: PartSet, resources: Resources) -> None:
        self.name, self.details, self._parts = part_set.name, part_set.details, part_set.parts
        self.partitions = [part.partition for part in self._parts]
        self._reference_name, self._resources = part_set.reference.path, resources

    def get_name(self, index: int) -> str:
        return self._parts[index].path

    def open(self, index: int) -> str | BinaryIO:
        """Return the part's path, or else a temporary copy without its compression."""
        with open_part(self._parts[index], self._resources) as stream:
            check_container(stream, Container.PARQUET, self._reference_name)
            if stream.is_stored_plainly:
                return os.path.abspath(stream.name)  # pyarrow would parse a:b as a URI
            copy = stream.to_seekable_file(self._resources.temp_dir)
            return os.fdopen(os.dup(copy.fileno()), "rb")

    def check_unchanged(self, index: int) -> None:
        self._parts[index].check_unchanged()
