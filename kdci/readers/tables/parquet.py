"""Opens Parquet files. pyarrow is imported only after its memory is reserved."""

from kdci.readers.parts import PartSet
from kdci.readers.streams import DataStream
from kdci.readers.tables.parquet_files import ParquetFiles, ParquetParts
from kdci.runtime.libraries import reserve_arrow_memory
from kdci.runtime.resources import Resources
lazy from kdci.readers.tables.parquet_table import ParquetTable


def open_parquet(files: DataStream | PartSet, resources: Resources) -> ParquetTable:
    reserve_arrow_memory(resources)
    if isinstance(files, DataStream):
        return ParquetTable(ParquetFiles(files, resources), resources)
    return ParquetTable(ParquetParts(files, resources), resources)
