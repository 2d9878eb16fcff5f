"""A concurrent dictionary from labels to codes. Lookups of known labels take no mutex.

Labels are text, so numbers are never parsed: a label of up to 8 bytes is its own hash key.
Text must be readable for 8 bytes past each label, which the padding of a Buffer guarantees.

Labels are stored in NFC. An unnormalized form becomes an alias, a slot with the same code, if
capacity remains; a label is normalized only after a lookup miss.
"""

cimport cython
from libc.stdint cimport uint8_t
from libc.string cimport memcmp, memcpy

from kdci.datatypes.transactions cimport ROW_END
from kdci.runtime.intrinsics cimport (
    acquire_load,
    atomic_add,
    bit_length,
    load64,
    match_zero_codes,
    mix_bits,
    prefetch,
    release_store,
    hash_fibonacci,
    trailing_zeros,
)
from kdci.runtime.locks cimport (
    lock,
    pthread_mutex_init,
    pthread_rwlock_init,
    pthread_rwlock_rdlock,
    pthread_rwlock_unlock,
    pthread_rwlock_wrlock,
    unlock,
)
from kdci.runtime.memory cimport Budget

import kdci.text

FIRST_ITEM_CODE = FIRST_CODE
# By the index of a label's last byte. A longer label gets the key 0, which is always a miss.
cdef uint64_t KEY_MASKS[9]
KEY_MASKS[:] = [~<uint64_t>0 >> shift for shift in range(56, -8, -8)] + [0]


cdef enum:
    INITIAL_SLOTS = 1 << 10
    # A collision costs a second lookup, so a cache-resident table has a load factor of 1/8.
    MAX_CACHED_SLOTS = 1 << 16
    STRIP_LENGTH = 256  # labels whose slots stay in L1 between the two lookup passes
    MAX_LABELS = 1 << 29
    OFFSET_MASK = 0x7FFFFFFF  # the remaining bit of a slot's offset marks an alias


@cython.final
cdef class SlotTable(Buffer):
    cdef size_t alias_count


def to_nfc(bytes label not None):
    """Return the UTF-8 `label` in NFC. Unlike `normalize_label`, this keeps white space."""
    if not may_need_nfc(Label(label, len(label))):
        return label
    text = kdci.text.normalize("NFC", label.decode("utf-8", "surrogateescape"))
    return text.encode("utf-8", "surrogateescape")


cdef bint may_need_nfc(Label label) noexcept nogil:
    """Return False for precomposed Latin, Cyrillic, Han and most Hangul, by UTF-8 lead byte."""
    cdef uint8_t byte
    cdef size_t i
    for i in range(label.length):
        byte = label.text[i]
        if byte >= 0xCC and not (0xD0 <= byte <= 0xD1 or 0xE4 <= byte <= 0xED and byte != 0xEA):
            return True
    return False


cdef inline uint64_t get_short_key(const char* text, size_t length) noexcept nogil:
    return load64(text) & ~<uint64_t>0 >> ((64 - 8 * length) & 63)


cdef inline uint64_t get_key(Label label) noexcept nogil:
    cdef uint64_t key = label.length
    cdef size_t start
    if label.length <= 8:
        return get_short_key(label.text, label.length)
    for start in range(0, label.length - 8, 8):
        key = mix_bits(key ^ load64(label.text + start))
    return mix_bits(key ^ load64(label.text + label.length - 8)) << 8


cdef int append_unknown(TransactionBatch batch, Label label) except -1 nogil:
    """Append the key of `label` to `batch.unknown`, and a long label's length and text."""
    cdef uint64_t key = get_key(label)
    cdef uint32_t length = label.length
    cdef size_t size = sizeof(key) + (0 if length <= 8 else sizeof(length) + length)
    if batch.unknown_size + size > batch.unknown.capacity:
        batch.unknown.reserve(batch.unknown_size + size)
    cdef char* out = batch.unknown.data + batch.unknown_size
    memcpy(out, &key, sizeof(key))
    if length > 8:
        memcpy(out + sizeof(key), &length, sizeof(length))
        memcpy(out + sizeof(key) + sizeof(length), label.text, length)
    batch.unknown_size += size
    return 0


cdef inline Label decode_label(const char* key, const char* length_and_text) noexcept nogil:
    if key[0]:
        return Label(key, (bit_length(load64(key)) + 7) // 8)
    return Label(length_and_text + sizeof(uint32_t), <uint32_t>load64(length_and_text))


cdef size_t read_label(const char* stored, uint64_t* key, Label* label) noexcept nogil:
    """Decode one record of a batch's unknown labels, and return its size in bytes."""
    key[0] = load64(stored)
    label[0] = decode_label(stored, stored + sizeof(uint64_t))
    return sizeof(uint64_t) if stored[0] else label.text + label.length - stored


cdef inline size_t get_label_capacity(size_t n_slots) noexcept nogil:
    return n_slots // 8 if n_slots < MAX_CACHED_SLOTS else n_slots // 2


cdef inline bint has_free_slot(Vocabulary vocabulary) noexcept nogil:
    cdef size_t n_labels = vocabulary.n_codes - vocabulary.first_code
    return n_labels < vocabulary.max_labels and (
        n_labels + (<SlotTable>vocabulary.table).alias_count
        < get_label_capacity(vocabulary.n_slots)
    )


cdef int add_alias(Vocabulary vocabulary, Label label, uint32_t code) except -1 nogil:
    """Map `label` to the existing `code`. A full vocabulary does not grow for an alias."""
    cdef uint64_t key = get_key(label)
    cdef uint32_t biased_code
    pthread_rwlock_rdlock(&vocabulary.resize_lock)
    lock(&vocabulary.insert_lock)
    cdef Slot* slot = vocabulary._probe(label, key, &biased_code)
    cdef bint has_capacity = vocabulary._has_capacity(label)
    cdef bint must_grow = not (biased_code or has_capacity or vocabulary.is_full)
    if has_capacity and not biased_code:
        atomic_add(&(<SlotTable>vocabulary.table).alias_count, 1)
        slot.offset = ~<uint32_t>OFFSET_MASK
        vocabulary._insert(slot, label, key, code)
    unlock(&vocabulary.insert_lock)
    pthread_rwlock_unlock(&vocabulary.resize_lock)
    return grow_exclusively(vocabulary, label) if must_grow else 0


cdef int grow_exclusively(Vocabulary vocabulary, Label label) except -1 nogil:
    pthread_rwlock_wrlock(&vocabulary.resize_lock)
    try:
        return vocabulary._grow(label)
    finally:
        pthread_rwlock_unlock(&vocabulary.resize_lock)


cdef int resolve_unknown(
    Vocabulary vocabulary, const char* text, const uint32_t* first_bytes,
    const uint32_t* last_bytes, size_t n, TransactionBatch batch
) except -1 with gil:
    """Look up the NFC of the labels whose code is UNKNOWN, and keep those that remain unknown.

    They are normalized in one batch, since each acquisition of the GIL is slow.
    """
    cdef uint32_t* codes = batch.codes + batch.length
    cdef bytearray records = bytearray()  # each label's length and text
    cdef size_t i
    cdef Label label
    for i in range(n):
        if codes[i] == UNKNOWN:
            normalized = to_nfc(text[first_bytes[i]:last_bytes[i] + 1])
            records += len(normalized).to_bytes(4, "little") + normalized
    records += bytes(8)
    cdef const char* record = records
    with nogil:
        for i in range(n):
            if codes[i] == UNKNOWN:
                label = Label(record + sizeof(uint32_t), <uint32_t>load64(record))
                record = label.text + label.length
                codes[i] = vocabulary.get_code(label)
                if codes[i] == UNKNOWN:
                    append_unknown(batch, label)
                else:
                    label = Label(text + first_bytes[i], last_bytes[i] - first_bytes[i] + 1)
                    add_alias(vocabulary, label, codes[i])
    return 0


cdef size_t encode_home_slots(
    Vocabulary vocabulary, const char* text, const uint32_t* first_bytes,
    const uint32_t* last_bytes, size_t start, size_t end, uint32_t* codes, uint32_t* misses
) noexcept nogil:
    """Encode the short labels that are in their home slots, and list the others in `misses`."""
    cdef const Slot* slots = vocabulary.slots
    cdef const Slot* home_slots[STRIP_LENGTH]
    cdef uint64_t keys[STRIP_LENGTH]
    cdef uint32_t biased_codes[STRIP_LENGTH + 16]
    cdef int shift = vocabulary.shift
    cdef size_t i, last_index, n_misses = 0
    cdef uint32_t biased_code, miss_bits
    for i in range(start, end):
        last_index = min(last_bytes[i] - first_bytes[i], 8U)
        keys[i - start] = load64(text + first_bytes[i]) & KEY_MASKS[last_index]
        home_slots[i - start] = slots + (hash_fibonacci(keys[i - start]) >> shift)
        prefetch(home_slots[i - start])
    for i in range(end - start):
        biased_code = acquire_load(&home_slots[i].biased_code)
        biased_codes[i] = biased_code & -<uint32_t>((home_slots[i].key == keys[i]) & (keys[i] != 0))
    for i in range(16):
        biased_codes[end - start + i] = 1
    for i in range(start, end):
        codes[i] = biased_codes[i - start] - 1
    for i in range(0, end - start, 16):
        miss_bits = match_zero_codes(biased_codes + i)
        while miss_bits:
            misses[n_misses] = start + i + trailing_zeros(miss_bits)
            n_misses += 1
            miss_bits &= miss_bits - 1
    return n_misses


cdef int encode_misses(
    Vocabulary vocabulary, const char* text, const uint32_t* first_bytes,
    const uint32_t* last_bytes, const uint32_t* misses, size_t n_misses, uint32_t* codes
) except -1 nogil:
    """Encode the labels at the indices `misses`. Return whether one may need normalization."""
    cdef uint64_t keys[STRIP_LENGTH]
    cdef size_t i, miss
    cdef uint32_t biased_code
    cdef Label label
    cdef bint needs_nfc = False
    for miss in range(n_misses):
        i = misses[miss]
        keys[miss] = get_key(Label(text + first_bytes[i], last_bytes[i] - first_bytes[i] + 1))
        prefetch(vocabulary.slots + (hash_fibonacci(keys[miss]) >> vocabulary.shift))
    for miss in range(n_misses):
        i = misses[miss]
        label = Label(text + first_bytes[i], last_bytes[i] - first_bytes[i] + 1)
        vocabulary._probe(label, keys[miss], &biased_code)
        if biased_code:
            codes[i] = biased_code - 1
        elif may_need_nfc(label):
            codes[i], needs_nfc = UNKNOWN, True
        else:
            codes[i] = UNKNOWN if vocabulary.is_full else vocabulary._find_or_insert(label)
    return needs_nfc


@cython.final
cdef class Vocabulary:
    """Uses at most `memory_limit` bytes, even during a resize, then is permanently `is_full`."""

    def __init__(
        self, Budget budget not None, size_t memory_limit, size_t max_labels=MAX_LABELS,
        size_t first_code=FIRST_CODE
    ):
        cdef uint32_t biased_code
        cdef uint64_t key
        self.memory_limit = memory_limit
        self.max_labels = min(max_labels, <size_t>MAX_LABELS)
        self.n_codes = self.first_code = first_code
        self.long_labels = Buffer(budget)
        self._rehash(INITIAL_SLOTS)
        pthread_rwlock_init(&self.resize_lock, NULL)
        pthread_mutex_init(&self.insert_lock, NULL)
        # Line breaks are labels too, so that encoding does not branch on them.
        for key in (ord("\n"), ord("\r")):
            label = Label(<char*>&key, 1)
            self._insert(self._probe(label, key, &biased_code), label, key, ROW_END)

    def add(self, str label not None):
        """Return the code of `label`, inserting it if it is new."""
        cdef bytes text = to_nfc(label.encode(errors="replace")) + bytes(8)
        return self.get_code(Label(text, len(text) - 8))

    def freeze(self):
        """Stop inserting new labels."""
        self.is_full = True

    cdef int encode(
        self, const char* text, const uint32_t* first_bytes, const uint32_t* last_bytes, size_t n,
        TransactionBatch batch
    ) except -1 nogil:
        """Append the codes of `n` labels, given the positions of their first and last bytes."""
        batch.reserve(batch.length + n)
        cdef uint32_t* codes = batch.codes + batch.length
        cdef uint32_t misses[STRIP_LENGTH]
        cdef size_t i, n_misses, start = 0
        cdef bint needs_nfc = False
        pthread_rwlock_rdlock(&self.resize_lock)
        while start < n:
            n_misses = encode_home_slots(
                self, text, first_bytes, last_bytes, start, min(start + STRIP_LENGTH, n), codes,
                misses,
            )
            # An error leaves the lock released.
            needs_nfc |= encode_misses(self, text, first_bytes, last_bytes, misses, n_misses, codes)
            start += STRIP_LENGTH
        pthread_rwlock_unlock(&self.resize_lock)
        if needs_nfc:
            resolve_unknown(self, text, first_bytes, last_bytes, n, batch)
        elif self.is_full:
            for i in range(n):
                if codes[i] == UNKNOWN:
                    append_unknown(
                        batch, Label(text + first_bytes[i], last_bytes[i] - first_bytes[i] + 1)
                    )
        batch.length += n
        return 0

    cdef uint32_t get_code(self, Label label) except? 0 nogil:
        pthread_rwlock_rdlock(&self.resize_lock)
        cdef uint32_t code = self._find_or_insert(label)
        pthread_rwlock_unlock(&self.resize_lock)
        return code

    cdef Label get_slot_label(self, const Slot* slot) noexcept nogil:
        return decode_label(<char*>&slot.key, self.long_labels.data + (slot.offset & OFFSET_MASK))

    cdef Slot* _probe(self, Label label, uint64_t key, uint32_t* biased_code) noexcept nogil:
        """Return the slot of `label`, or the empty slot in which to insert it."""
        cdef size_t index = hash_fibonacci(key) >> self.shift
        cdef Slot* slot
        cdef Label stored
        while True:
            slot = self.slots + index
            biased_code[0] = acquire_load(&slot.biased_code)
            if not biased_code[0]:
                return slot
            if slot.key == key:
                if label.length <= 8:
                    return slot
                stored = self.get_slot_label(slot)
                if (
                    stored.length == label.length
                    and not memcmp(stored.text, label.text, stored.length)
                ):
                    return slot
            index = (index + 1) & (self.n_slots - 1)

    cdef uint32_t _find_or_insert(self, Label label) except? 0 nogil:
        cdef uint64_t key = get_key(label)
        cdef uint32_t biased_code
        cdef Slot* slot = self._probe(label, key, &biased_code)
        # `is_full` changes only under the exclusive lock, so no label is both known and unknown.
        while not biased_code and not self.is_full:
            lock(&self.insert_lock)
            slot = self._probe(label, key, &biased_code)
            if not biased_code and self._has_capacity(label):
                self._insert(slot, label, key, self.n_codes)
                self.n_codes += 1
                biased_code = self.n_codes
            unlock(&self.insert_lock)
            if not biased_code:
                pthread_rwlock_unlock(&self.resize_lock)
                grow_exclusively(self, label)
                pthread_rwlock_rdlock(&self.resize_lock)
                self._probe(label, key, &biased_code)
        return biased_code - 1 if biased_code else UNKNOWN

    cdef bint _has_capacity(self, Label label) noexcept nogil:
        return has_free_slot(self) and (
            label.length <= 8
            or self.long_labels_size + sizeof(uint32_t) + label.length <= self.long_labels.capacity
        )

    cdef void _insert(self, Slot* slot, Label label, uint64_t key, uint32_t code) noexcept nogil:
        cdef uint32_t length = label.length
        cdef char* stored = self.long_labels.data + self.long_labels_size
        if length > 8:
            memcpy(stored, &length, sizeof(length))
            memcpy(stored + sizeof(length), label.text, length)
            slot.offset |= self.long_labels_size
            self.long_labels_size += sizeof(length) + length
        slot.key = key
        release_store(&slot.biased_code, code + 1)

    cdef int _grow(self, Label label) except -1 nogil:
        cdef size_t allocated = self.table.capacity + self.long_labels.capacity
        cdef size_t size, n_labels = self.n_codes - self.first_code
        if self.is_full or self._has_capacity(label):
            return 0
        if not has_free_slot(self):
            size = 2 * self.table.capacity
            self.is_full = allocated + size > self.memory_limit or n_labels >= self.max_labels
            return 0 if self.is_full else self._rehash(2 * self.n_slots)
        size = 2 * self.long_labels.capacity + 2 * label.length
        self.is_full = allocated + size > self.memory_limit or size > OFFSET_MASK
        return 0 if self.is_full else self.long_labels.resize(size)

    cdef int _rehash(self, size_t n_slots) except -1 with gil:
        cdef SlotTable table = SlotTable(self.long_labels.budget, n_slots * sizeof(Slot))
        cdef Slot* slots = <Slot*>table.data
        cdef size_t i, index
        self.shift = 65 - bit_length(n_slots)
        with nogil:
            for i in range(self.n_slots):
                if self.slots[i].biased_code:
                    index = hash_fibonacci(self.slots[i].key) >> self.shift
                    while slots[index].biased_code:
                        index = (index + 1) & (n_slots - 1)
                    slots[index] = self.slots[i]
                    table.alias_count += self.slots[i].offset > OFFSET_MASK
        self.table, self.slots, self.n_slots = table, slots, n_slots
        return 0
