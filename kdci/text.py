"""Text utilities: label normalization, and formatting of numbers and sizes for messages."""

from math import log10
lazy from unicodedata import normalize


def normalize_label(text: str) -> str:
    """Return `text` as items are compared: in NFC, without surrounding white space."""
    return (text if text.isascii() else normalize("NFC", text)).strip()


def escape_unprintable(text: str) -> str:
    """Escape unprintable characters, so that `text` cannot inject terminal control sequences."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def format_number(number: int) -> str:
    return f"{number:,}" if number < 10**24 else f"about 10^{log10(number):.0f}"


def format_quantity(number: int, noun: str) -> str:
    return f"{format_number(number)} {noun}{'' if number == 1 else 's'}"


def format_size(n_bytes: int) -> str:
    for power, unit in enumerate(("bytes", "KiB", "MiB", "GiB", "TiB", "PiB")):
        if n_bytes < 1024 ** (power + 1):
            return f"{n_bytes / 1024**power:,.{min(power, 1)}f} {unit}"
    return f"10^{int(log10(n_bytes))} bytes"
