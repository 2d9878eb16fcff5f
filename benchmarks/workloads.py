"""The workloads of each benchmark table."""

from typing import NamedTuple

from benchmarks.data import RETAIL_MILLIONS


class Workload(NamedTuple):
    dataset: str
    min_count: int
    result_type: str = "all"  # or "closed", "maximal" or "rules"
    k: int | None = None
    options: str = ""
    peer: str | None = None  # the fastest in a run of them all

    def get_arguments(self, data: str) -> list[str]:
        """Return the kdci arguments that run this workload on the file `data`."""
        if self.result_type == "rules":
            return ["rules", data, "-s", str(self.min_count), "-c", "0.5", "--max-rhs", "1"]
        command = ["kitems", "-k", str(self.k)] if self.k else ["mine"]
        flags = [] if self.result_type == "all" else [f"--{self.result_type}"]
        return [*command, data, "-s", str(self.min_count), *flags, *self.options.split()]


LEVEL_WISE = "--strategy level-wise"

TABLES = {
    "all": [
        Workload("chess", 800, peer="fpgrowth"),
        Workload("connect", 33_779, peer="fpgrowth"),
        Workload("mushroom", 100, peer="fpgrowth"),
        Workload("census", 60_000, peer="fpgrowth"),
        Workload("retail", 3, peer="eclat"),
        Workload("T10I4D100K", 2, peer="eclat"),
        Workload("BMS-WebView-1", 33, peer="fpgrowth"),
        Workload("T40I10D100K", 200, peer="LCM 2"),
        Workload("T30I16D400K", 2_000, peer="eclat"),
        Workload("retail-5M", 5_000, peer="fpgrowth"),
    ],
    # Start-up does not matter in these.
    "long": [
        Workload("chess", 550, peer="fpgrowth"),
        Workload("census", 35_000, peer="eclat"),
        Workload("T40I10D100K", 100, peer="eclat"),
        Workload("T30I16D400K", 1_400, peer="LCM 3"),
        Workload("retail-5M", 400, peer="eclat"),
    ],
    "closed-long": [
        Workload("chess", 600, "closed", peer="LCM 2"),
        Workload("census", 15_000, "closed", peer="LCM 3"),
        Workload("connect", 3_500, "closed", peer="LCM 3"),
        Workload("receipts", 2, "closed", peer="LCM 2"),
        Workload("retail-5M", 400, "closed", peer="eclat"),
    ],
    # Other thresholds and other shapes of data.
    "all-other": [
        Workload("chess", 650),
        Workload("connect", 30_000),
        Workload("mushroom", 40),
        Workload("census", 45_000),
        Workload("T40I10D100K", 800),
        Workload("retail-5M", 400),
        Workload("wide-rows", 400),
        Workload("short-rows", 50),
        Workload("many-items", 20),
        Workload("random-dense", 40_000),
    ],
    # Against the authors' kDCI only, on the paper's datasets or similar ones.
    "level-wise": [
        Workload(dataset, min_count, options=LEVEL_WISE)
        for dataset, min_count in [
            ("chess", 1_100),
            ("connect", 45_000),
            ("mushroom", 100),
            ("census", 70_000),
            ("BMS-WebView-1", 34),
            ("BMS-WebView-1", 33),
            ("T10I4D100K", 5),
            ("T40I10D100K", 400),
            ("T30I16D400K", 2_000),
        ]
    ],
    "closed": [
        Workload("chess", 1_000, "closed", peer="LCM 2"),
        Workload("census", 40_000, "closed", peer="LCM 3"),
        Workload("retail", 3, "closed", peer="eclat"),
        Workload("T10I4D100K", 2, "closed", peer="eclat"),
        Workload("T40I10D100K", 400, "closed", peer="pLCM++"),
    ],
    "closed-other": [
        Workload("connect", 10_000, "closed"),
        Workload("BMS-WebView-1", 10, "closed"),
        Workload("T30I16D400K", 1_500, "closed"),
        Workload("retail-5M", 400, "closed"),
        Workload("wide-rows", 400, "closed"),
        Workload("many-items", 20, "closed"),
    ],
    "maximal": [
        Workload("chess", 640, "maximal", peer="LCM 2"),
        Workload("connect", 6_756, "maximal", peer="FPgrowth*"),
        Workload("retail", 3, "maximal", peer="LCM 2"),
        Workload("BMS-WebView-1", 6, "maximal", peer="eclat"),
    ],
    "maximal-other": [
        Workload("census", 25_000, "maximal"),
        Workload("mushroom", 4, "maximal"),
        Workload("T10I4D100K", 3, "maximal"),
        Workload("T40I10D100K", 300, "maximal"),
        Workload("many-items", 20, "maximal"),
    ],
    "k-itemsets": [
        Workload("retail-5M", 5_000, k=2, peer="apriori"),
        Workload("retail-5M", 5_000, k=3, peer="fpgrowth"),
        Workload("T40I10D100K", 100, k=3, peer="eclat"),
        Workload("many-pairs", 15, k=2),
    ],
    "kps": [
        Workload("retail-5M", 5_000, k=k, options="--strategy kps", peer="apriori") for k in (2, 3)
    ],
    # The k-itemset paper's experiment.
    "kps-scaling": [
        Workload(f"retail-{n}M", int(1000 * n), k=2, options="--strategy kps")
        for n in RETAIL_MILLIONS
    ],
    "rules": [
        Workload("retail", 4, "rules", peer="fpgrowth"),
        Workload("chess", 1_300, "rules", peer="fpgrowth"),
        Workload("T10I4D100K", 3, "rules", peer="fpgrowth"),
    ],
    "budget": [Workload("retail-5M", 5_000, options="--memory 64M", peer="fpgrowth")],
}

# The first two have the same support, and differ only in size.
LARGER_THAN_MEMORY = [
    Workload("T20I6D7M", 14_000),
    Workload("T20I6D70M", 140_000),
    Workload("big-dense", 960_000),
    Workload("web", 33_800),
]
