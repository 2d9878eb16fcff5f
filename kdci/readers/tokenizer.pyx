"""Finds the items and line breaks of FIMI text, 64 bytes at a time.

The text starts at offset 0 of a `Buffer`, and ends with a line break.
"""

from libc.stdint cimport uint8_t, uint32_t, uint64_t

from kdci.datatypes.transactions cimport TransactionBatch
from kdci.datatypes.vocabulary cimport MAX_LABEL_SIZE, Vocabulary
from kdci.runtime.intrinsics cimport match_byte_range
from kdci.runtime.memory cimport Buffer


cdef enum:
    STRIDE = 2048  # bytes tokenized before their lookups, so that the offsets stay in L1

# The set bits of each byte value. A lookup needs no branch, and no instruction beyond the baseline.
cdef uint32_t BIT_INDICES[256][8]
cdef uint8_t BIT_COUNTS[256]


def find_last_line_end(Buffer text not None, size_t start, size_t end):
    """Return the offset after the last line break in `start..end`, or 0.

    A final CR is ignored, since it may be the first byte of a CRLF.
    """
    end -= text.data[end - 1] == c"\r"
    while end > start and text.data[end - 1] != c"\n" and text.data[end - 1] != c"\r":
        end -= 1
    return end if end > start else 0


def find_nul_or_non_ascii(const unsigned char[::1] data not None):
    """Return the offset of the first NUL or non-ASCII byte, or None."""
    cdef size_t i, start, length = data.shape[0]
    cdef uint8_t high_bits
    for start in range(0, length, 4096):
        high_bits = 0
        for i in range(start, min(start + 4096, length)):
            high_bits |= data[i] | <uint8_t>(data[i] - 1)
        if high_bits & 0x80:
            for i in range(start, length):
                if not 0 < data[i] < 0x80:
                    return i
    return None


def find_non_ascii_words(bytes data not None):
    """Return the distinct runs of bytes >= 0x40 that contain a non-ASCII byte.

    Bytes below 0x40 include the usual separators, and are never trail bytes in a double-byte
    encoding.
    """
    cdef const uint8_t* text = data
    cdef size_t start, end = 0, length = len(data)
    cdef set words = set()
    while end < length:
        if text[end] >= 0x80:
            start = end
            while start and text[start - 1] >= 0x40:
                start -= 1
            while end < length and text[end] >= 0x40:
                end += 1
            words.add(text[start:end])
        end += 1
    return words


def scan_text_block(Buffer text not None, size_t length):
    """Return the line break count, and whether `text` has only digits and ASCII white space."""
    cdef const uint8_t* data = <uint8_t*>text.data
    cdef size_t i, block, n_lines = 0
    cdef uint8_t byte, n_breaks, has_non_numeric = 0
    with nogil:
        # 8-bit partial sums let the compiler vectorize at full width.
        for block in range(0, length - 1, 240):
            n_breaks = 0
            for i in range(block, min(block + 240, length - 1)):
                byte = data[i]
                n_breaks += (byte == c"\n") | ((byte == c"\r") & (data[i + 1] != c"\n"))
                has_non_numeric |= (
                    (<uint8_t>(byte - c"0") > 9) & (<uint8_t>(byte - c"\t") > 4) & (byte != c" ")
                )
            n_lines += n_breaks
    return n_lines + (data[length - 1] in b"\r\n"), not has_non_numeric


cdef void fill_bit_tables() noexcept:
    cdef size_t byte, bit
    for byte in range(256):
        for bit in range(8):
            if byte >> bit & 1:
                BIT_INDICES[byte][BIT_COUNTS[byte]] = bit
                BIT_COUNTS[byte] += 1


fill_bit_tables()


cdef inline size_t write_bit_indices(uint32_t* out, uint64_t bits, uint32_t base) noexcept nogil:
    """Write the indices of the set bits and return their count. May overrun by 8 elements."""
    cdef uint32_t indices[8]
    cdef size_t byte, n = 0
    cdef int lane, byte_index
    for byte_index in range(8):
        byte = bits >> 8 * byte_index & 0xFF
        for lane in range(8):
            indices[lane] = BIT_INDICES[byte][lane] + (base + 8 * byte_index)
        # A separate loop vectorizes without an aliasing check.
        for lane in range(8):
            out[n + lane] = indices[lane]
        n += BIT_COUNTS[byte]
    return n


def tokenize(Buffer text not None, size_t length, Vocabulary vocabulary not None,
             TransactionBatch batch not None):
    """Fill `batch` with a code for each item and line break.

    Return the offset of an item that is longer than `MAX_LABEL_SIZE`, or None.
    """
    cdef uint32_t firsts[STRIDE + 16]
    cdef uint32_t lasts[STRIDE + 16]
    cdef size_t block, start = 0, n_firsts = 0, n_lasts
    cdef uint64_t valid, token_bits, breaks, carry = 0
    cdef const char* data = text.data
    cdef bint is_too_long = False
    with nogil:
        batch.length = batch.unknown_size = 0
        while start < length and not is_too_long:
            n_lasts = 0
            for block in range(start, min(start + STRIDE, length), 64):
                valid = ~<uint64_t>0 >> (64 - min(length - block, 64))
                token_bits = ~match_byte_range(data + block, 0, c" ") & valid
                breaks = valid & (
                    match_byte_range(data + block, c"\n", c"\n")
                    | match_byte_range(data + block, c"\r", c"\r")
                )
                n_firsts += write_bit_indices(
                    firsts + n_firsts, token_bits & ~(token_bits << 1 | carry) | breaks, block
                )
                carry = token_bits >> 63
                token_bits &= ~(
                    token_bits >> 1 | <uint64_t>(<uint8_t>data[block + 64] > c" ") << 63
                )
                n_lasts += write_bit_indices(lasts + n_lasts, token_bits | breaks, block)
            start += STRIDE
            # Only a stride's first item can have begun in an earlier one.
            is_too_long = n_lasts and lasts[0] - firsts[0] >= MAX_LABEL_SIZE
            if not is_too_long:
                vocabulary.encode(data, firsts, lasts, n_lasts, batch)
                firsts[0] = firsts[n_lasts]
                n_firsts -= n_lasts
    return firsts[0] if is_too_long else None
