"""Builds the report from its template, stylesheet, scripts, chart library and results."""

import base64
import hashlib
import json
import math
import os
import re
from importlib.resources import files
from typing import Any

import numpy as np

from kdci import __version__
from kdci.datatypes.config import ItemsetType
from kdci.datatypes.options import NO_LIMIT
from kdci.datatypes.schema import RULES, ResultSchema
from kdci.datatypes.statistics import RunSummary
from kdci.results.arrays import ArrayConsumer
from kdci.writers.destination import Destination

MAX_RESULTS = 10_000
SCRIPTS = ("text.js", "table.js", "scatter.js", "graph.js", "main.js")


class HtmlReportWriter(ArrayConsumer):
    max_results = MAX_RESULTS

    def __init__(self, destination: Destination, schema: ResultSchema) -> None:
        super().__init__(schema)
        self._destination = destination

    def finish(self, summary: RunSummary | None = None) -> None:
        assert summary
        assets = files("kdci.writers.report")
        library = (files("plotly") / "package_data" / "plotly.min.js").read_text("utf-8")
        scripts = [library, "".join((assets / name).read_text("utf-8") for name in SCRIPTS)]
        # Escaping "<" prevents a label from closing the script element.
        results = json.dumps(self._build_report_data(summary), separators=(",", ":")).replace(
            "<", "\\u003c"
        )
        substitutions = {
            "hashes": " ".join(map(_hash_source, scripts)),
            "style": (assets / "style.css").read_text("utf-8"),
            "results": results,
            "library": scripts[0],
            "script": scripts[1],
        }
        segments = re.split(r"\{\{(\w+)\}\}", (assets / "page.html").read_text("utf-8"))
        for index, segment in enumerate(segments):
            self._destination.write((substitutions[segment] if index % 2 else segment).encode())

    def _build_report_data(self, summary: RunSummary) -> dict[str, Any]:
        batch = self.pop_batch()
        labels, n_transactions = self.catalog.labels, self.catalog.n_transactions
        used_items = np.unique(np.concatenate([item_lists.items for item_lists in batch.lists]))
        columns: dict[str, Any] = {}
        for name, (offsets, items) in zip(self.schema.lists, batch.lists, strict=True):
            codes, ends = used_items.searchsorted(items).tolist(), offsets.tolist()
            columns[name] = [codes[ends[row] : ends[row + 1]] for row in range(batch.n_rows)]
        for name, counts in zip(self.schema.counts, batch.counts, strict=True):
            columns[name] = counts.tolist()
        for name in self.schema.measures[3:]:
            columns[name] = [
                _to_json_value(value)
                for value in batch.compute_measure(name, n_transactions).tolist()
            ]
        return {
            "version": __version__,
            "isRules": self.schema is RULES,
            "metadata": _build_metadata(summary),
            "transactionCount": n_transactions,
            "totalCount": summary.n_submitted,
            "labels": [labels[item] for item in used_items.tolist()],
            "columns": columns,
        }


def _build_metadata(summary: RunSummary) -> dict[str, str]:
    """Return text by heading. The input's directory is omitted, since reports are shared."""
    config, name, read_as, statistics, *_ = summary
    min_support = statistics.min_count / max(statistics.n_transactions, 1)
    fields: dict[str, object] = {
        "Data": os.path.basename(name.rstrip("/")),
        "Read as": read_as,
        "Transactions": f"{statistics.n_transactions:,}",
        "Distinct items": statistics.n_items and f"{statistics.n_items:,}",
        "Dropped": statistics.n_dropped
        and f"{statistics.n_dropped:,} of over {config.max_transaction} items",
        "Rows where": ", ".join(map(str, config.where)),
        "Minimum count": f"{statistics.min_count:,} ({100 * min_support:.3g}%)",
        "Only": config.itemset_type != ItemsetType.ALL and config.itemset_type.value,
        "Sizes": ", ".join(map(str, config.k)),
        "Fewest items": config.min_length != 1 and config.min_length,
        "Most items": config.max_length != NO_LIMIT and config.max_length,
        "With": ", ".join(config.with_),
        "Without": ", ".join(config.without),
        "Top": config.top,
        "Minimum confidence": config.confidence and f"{100 * float(config.confidence):g}%",
        "Minimum lift": config.min_lift and f"{float(config.min_lift):g}",
        "Left side holds": ", ".join(config.lhs),
        "Right side holds": ", ".join(config.rhs),
        "Right side is of": config.target,
        "Most items on the right": config.max_rhs != NO_LIMIT and config.max_rhs,
        "Redundant rules": config.non_redundant and "left out",
        "Significant at": config.significant and f"{float(config.significant):g} (Bonferroni)",
        "Ranked by": config.by,
    }
    return {heading: str(text) for heading, text in fields.items() if text}


def _to_json_value(value: float) -> float | str | None:
    """Return `value` for JSON at full precision, so that only equal values tie in the table."""
    return value if math.isfinite(value) else "Infinity" if value > 0 else None


def _hash_source(script: str) -> str:
    """Return the Content-Security-Policy hash source that allows `script` to run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"
