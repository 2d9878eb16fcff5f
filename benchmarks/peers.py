"""Command lines of the other miners, and parsers of their result counts."""

import os
import re
import shutil
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.process import Timing
from benchmarks.workloads import LEVEL_WISE, Workload


class Peer(NamedTuple):
    name: str
    command: list[str]
    parse_result_count: Callable[[Timing], int]


def _parse_borgelt_total(timing: Timing) -> int:
    by_length = re.findall(r"(\d+): (\d+)", timing.stdout)
    return sum(int(number) for length, number in by_length if length != "0")


def _parse_borgelt_rules(timing: Timing) -> int:
    return int(re.findall(r"\[(\d+) rule", timing.stderr)[0])


def _parse_histogram_total(timing: Timing) -> int:
    """Return the total of a FIMI length histogram, less the empty set, which kdci omits."""
    total, n_empty = timing.stdout.split()[:2]
    return int(total) - int(n_empty)


def _parse_authors_total(timing: Timing) -> int:
    return sum(map(int, timing.stdout.split()[1:]))


def _parse_total(timing: Timing) -> int:
    return int(timing.stdout)


def _parse_total_without_empty_set(timing: Timing) -> int:
    return _parse_total(timing) - 1


def _parse_plcm_total(timing: Timing) -> int:
    return int(re.findall(r'"outputtedPatterns":(\d+)', timing.stderr)[0])


def find_peers(workload: Workload, data: str) -> list[Peer]:
    """Return the peers on PATH, likely fastest first, since the best time sets the timeout."""
    result_type, k, count = workload.result_type, workload.k, str(workload.min_count)
    if result_type == "rules":
        # With -o, the support is that of both sides.
        options = ["-tr", "-o", "-m2", "-c50", f"-s-{count}", "-S-2000000000", data, os.devnull]
        names = filter(shutil.which, ("fpgrowth", "apriori"))
        return [Peer(name, [name, *options], _parse_borgelt_rules) for name in names]
    files = [data, count, os.devnull]
    target = {"all": "s", "closed": "c", "maximal": "m"}[result_type]
    # Without -S, these drop an itemset that is in every transaction.
    borgelt = [f"-t{target}", f"-s-{count}", "-S-2000000000", "-Z", data, os.devnull]
    lcm = [f"{target.upper().replace('S', 'F')}f"]
    if k:
        borgelt += [f"-m{k}", f"-n{k}"]
        lcm += ["-l", str(k), "-u", str(k)]
    peers = [
        Peer("fpgrowth", ["fpgrowth", *borgelt], _parse_borgelt_total),
        Peer("eclat", ["eclat", *borgelt], _parse_borgelt_total),
        Peer("LCM 5.3", ["lcm", *lcm, *files], _parse_histogram_total),
    ]
    if not k:
        parse_fpstar_total = (
            _parse_total_without_empty_set if result_type == "all" else _parse_total
        )
        peers += [
            Peer("LCM 2", [f"lcm2_{result_type}", *files], _parse_histogram_total),
            Peer("LCM 3", [f"lcm3_{result_type}", *files], _parse_histogram_total),
            Peer("FPgrowth*", [f"fpstar_{result_type}", *files], parse_fpstar_total),
        ]
    if result_type == "closed":
        peers.append(Peer("pLCM++", ["pLCM++", "-b", data, count], _parse_plcm_total))
    peers.append(Peer("apriori", ["apriori", *borgelt], _parse_borgelt_total))
    if workload.options == LEVEL_WISE:
        peers = [Peer("the authors' kDCI", ["kdci_authors", *files], _parse_authors_total)]
    return [peer for peer in peers if shutil.which(peer.command[0])]
