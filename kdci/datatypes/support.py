"""The minimum support: a count, or a fraction of the transactions."""

import re
from typing import NamedTuple

from kdci.errors import UsageError

_NUMBER = r"\+?(?=\.?[0-9])([0-9]{0,99})(?:\.([0-9]{0,99}))?(?:[eE]([-+]?[0-9]{1,3}))? ?(%?)"
_FORMAT_HINT = "expected a fraction (0.01), a percentage (1%) or a transaction count (50)"


def parse_decimal(text: str) -> tuple[int, int] | None:
    """Return the numerator and denominator of 0.5, 5e-1 or 50%, or None for invalid `text`."""
    match = re.fullmatch(_NUMBER, text.strip())
    if not match:
        return None
    integer_digits, fraction_digits, exponent, percent = match.groups()
    power = int(exponent or 0) - len(fraction_digits or "") - 2 * len(percent)
    return int(integer_digits + (fraction_digits or "")) * 10 ** max(power, 0), 10 ** max(-power, 0)


class Support(NamedTuple):
    numerator: int
    denominator: int | None  # None for a count

    @classmethod
    def parse(cls, text: str) -> Support:
        ratio = parse_decimal(text)
        if ratio is None:
            raise UsageError(f"invalid support {text!r}: {_FORMAT_HINT}")
        numerator, denominator = ratio
        if numerator == 0:
            raise UsageError(f"the support must be positive: {_FORMAT_HINT}")
        if text.strip().lstrip("+").isdigit():
            return cls(numerator, None)
        if numerator > denominator:
            raise UsageError(f"the support {text} exceeds 100%: {_FORMAT_HINT}")
        return cls(numerator, denominator)

    def get_min_count(self, n_transactions: int) -> int:
        """Return the smallest count that meets the support, comparing fractions as doubles."""
        if self.denominator is None:
            return self.numerator
        count = -(-self.numerator * n_transactions // self.denominator)
        # Rounding to a double can lower the minimum count by at most 1.
        if count > 1 and (count - 1) / n_transactions >= self.numerator / self.denominator:
            return count - 1
        return max(count, 1)
