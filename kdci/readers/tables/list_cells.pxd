from kdci.datatypes.vocabulary cimport Label
from kdci.readers.tables.cells cimport Cells


cdef int add_list_items(Cells cells, Label cell, char separator) except -1 nogil
