"""Formats a dataset profile as terminal text with bar charts, or as JSON."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator

from kdci.analyses.inspection.profile import Profile
from kdci.analyses.inspection.supports import SupportTrial
from kdci.errors import option
from kdci.text import escape_unprintable, format_number, format_quantity, format_size

BAR_WIDTH = 30
LABEL_WIDTH = 32
MAX_HISTOGRAM_BINS = 12
MAX_CASE_EXAMPLES = 2
_EIGHTHS = " ▏▎▍▌▋▊▉"


def format_text(profile: Profile, command: str | None) -> str:
    return "".join(
        f"{escape_unprintable(line).rstrip()}\n" for line in _iter_lines(profile, command)
    )


def _iter_lines(profile: Profile, command: str | None) -> Iterator[str]:
    n_transactions = profile.n_transactions
    dropped = f" ({profile.n_dropped:,} longer dropped)" if profile.n_dropped else ""
    yield f"{profile.name}: {profile.read_as}"
    yield (
        f"{format_quantity(n_transactions, 'transaction')}{dropped}, "
        f"{format_quantity(profile.n_items, 'distinct item')}, density {100 * profile.density:.3g}%"
    )
    if not profile.most_frequent_items:
        return
    yield from _iter_data_warnings(profile)
    yield from ("", "Commonest items")
    yield from _draw_bar_chart(profile.most_frequent_items, n_transactions)
    yield ""
    yield (
        f"Items in a transaction: mean {profile.mean_length:.1f}, "
        f"median {profile.get_length_quantile(0.5):,}, most {max(profile.lengths):,}"
    )
    yield from _draw_bar_chart(_bin_lengths(profile), n_transactions)
    if profile.n_outliers:
        yield ""
        outliers = format_quantity(profile.n_outliers, "transaction")
        yield f"Giants: {outliers} of over {profile.outlier_threshold} items."
        yield "At a low support, the n items that a few of them share alone make 2^n itemsets."
        limit = option("max_transaction", profile.outlier_threshold).format_flag()
        yield f"Add {limit} to drop them, or else {option('max_length').format_flag()}."
    yield from ("", f"{'Support':>12} {'Count':>13} {'Itemsets':>24} {'Output':>14}")
    for trial in profile.trials:
        qualifier = _get_count_qualifier(trial)
        output = f"{'~' if trial.is_complete else '>'} {format_size(trial.n_bytes)}"
        n_itemsets = f"{qualifier} {format_number(trial.n_itemsets)}"
        yield f"{trial.support:>12} {trial.min_count:>13,} {n_itemsets:>24} {output:>14}"
    legend = ["~ estimated"]
    legend += ["itemsets counted in a sample"] * any(trial.is_sampled for trial in profile.trials)
    legend += ["> stopped early"] * any(not trial.is_complete for trial in profile.trials)
    yield f"  {'; '.join(legend)}"
    if command:
        yield ""
        if command.startswith("kdci mine - "):
            yield "Pipe the same data in again."
        yield f"Try: {command}"


def _iter_data_warnings(profile: Profile) -> Iterator[str]:
    for column, n_lines in profile.negative_counts.items():
        yield ""
        yield f"Returns: {format_quantity(n_lines, 'line')} with a negative quantity in {column}."
        yield f"They count as purchases. Add {_format_returns_filter(column)} to exclude them."
    if groups := profile.case_variants:
        examples = "; ".join(", ".join(group[:3]) for group in groups[:MAX_CASE_EXAMPLES])
        yield ""
        yield f"{sum(map(len, groups)):,} items differ only in case, such as {examples}."
        yield f"Add {option('lowercase', True).format_flag()} to count them as one."


def _format_returns_filter(column: str) -> str:
    return option("where", f"{column}>0").format_flag()


def _get_count_qualifier(trial: SupportTrial) -> str:
    return ">" if not trial.is_complete else "~" if trial.is_sampled else ""


def _bin_lengths(profile: Profile) -> list[tuple[str, int]]:
    """Return equal-width length bins up to the 99th percentile, plus an overflow bin."""
    min_length, p99_length = min(profile.lengths), profile.get_length_quantile(0.99)
    bin_width = -(-(p99_length - min_length + 1) // MAX_HISTOGRAM_BINS)
    n_bars = (p99_length - min_length) // bin_width + 1
    totals: Counter[int] = Counter()
    for length, n_rows in profile.lengths.items():
        totals[min((length - min_length) // bin_width, n_bars)] += n_rows
    bars = []
    for bar in range(n_bars + (n_bars in totals)):
        first = min_length + bar * bin_width
        last = max(profile.lengths) if bar == n_bars else first + bin_width - 1
        bars.append((f"{first}" if first == last else f"{first}-{last}", totals[bar]))
    return bars


def _draw_bar_chart(bars: list[tuple[str, int]], total: int) -> Iterator[str]:
    labels = [escape_unprintable(label) for label, _ in bars]
    labels = [label[: LABEL_WIDTH - 1] + "…" if label[LABEL_WIDTH:] else label for label in labels]
    width, max_count = max(map(_get_display_width, labels)), max(n for _, n in bars)
    for label, (_, count) in zip(labels, bars, strict=True):
        n_blocks, n_eighths = divmod(max(round(8 * BAR_WIDTH * count / max_count), count > 0), 8)
        bar = ("█" * n_blocks + _EIGHTHS[n_eighths]).ljust(BAR_WIDTH + 1)
        padding = " " * (width - _get_display_width(label))
        yield f"  {label}{padding} {bar} {count:>{len(f'{max_count:,}')},} {count / total:6.1%}"


def _get_display_width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def format_json(profile: Profile, command: str | None) -> str:
    """Return `profile` as a single line of JSON."""
    trials = [
        {
            "support": trial.support,
            "min_count": trial.min_count,
            "itemsets": trial.n_itemsets,
            "estimated_bytes": trial.n_bytes,
            "estimated": trial.is_sampled,
            "lower_bound": not trial.is_complete,
        }
        for trial in profile.trials
    ]
    fields = {
        "data": profile.name,
        "read_as": profile.read_as,
        "transactions": profile.n_transactions,
        "dropped_transactions": profile.n_dropped,
        "items": profile.n_items,
        "density": profile.density,
        "mean_length": profile.mean_length,
        "commonest": [
            {"item": item, "count": count} for item, count in profile.most_frequent_items
        ],
        "lengths": [{"length": length, "transactions": n} for length, n in profile.lengths.items()],
        "giants": {"longer_than": profile.outlier_threshold, "transactions": profile.n_outliers},
        "negative_quantities": [
            {"column": column, "lines": n_lines, "option": _format_returns_filter(column)}
            for column, n_lines in profile.negative_counts.items()
        ],
        "case_variants": profile.case_variants,
        "supports": trials,
        "command": command,
    }
    return json.dumps(fields) + "\n"
