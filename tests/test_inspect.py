"""The `kdci inspect` command."""

import json
import shlex

from tests.harness import SAMPLE_DIRECTORY, make_dense_text, make_row_text, run_cli
from tests.oracle import generate_random_rows, mine_brute_force, to_fimi_text


def run_inspect(*args, **options):
    return json.loads(run_cli("inspect", *args, "--format", "jsonl", **options).stdout)


def test_statistics_match_data():
    rows = generate_random_rows(1, 300, 12, 0.3)
    report = run_inspect("-", text=to_fimi_text(rows))
    assert (report["transactions"], report["items"]) == (300, 12)
    assert sum(entry["length"] * entry["transactions"] for entry in report["lengths"]) == sum(
        map(len, rows)
    )
    most_frequent = report["commonest"][0]
    assert most_frequent["count"] == max(sum(str(n) in row for row in rows) for n in range(12))
    assert len(report["supports"]) > 5
    for entry in report["supports"]:
        assert entry["itemsets"] == len(mine_brute_force(rows, entry["min_count"])) - 1
        assert not entry["estimated"]


def test_suggested_command_runs(tmp_path):
    path = tmp_path / "my orders.csv"
    path.write_text("order id,sku\n1,tea\n1,jam\n2,tea\n")
    stdout = run_cli("inspect", path, "--transaction", "order id", "--item", "sku").stdout
    assert "order lines (sku by order id)" in stdout
    assert "█" in stdout
    command = shlex.split(stdout.splitlines()[-1].removeprefix("Try: kdci"))
    assert "jam tea (1)" in run_cli(*command).stdout


def test_suggested_command_has_usable_input_path(tmp_path):
    (tmp_path / "-x.dat").write_text("1 2\n")
    assert "Try: kdci mine ./-x.dat " in run_cli("inspect", "--", "-x.dat", cwd=tmp_path).stdout
    assert "in again.\nTry: kdci mine - " in run_cli("inspect", "/dev/fd/0", text="1 2\n").stdout


def test_long_transactions_and_lower_bounds_are_reported():
    text = (SAMPLE_DIRECTORY / "sparse.dat").read_text() + make_row_text(400, n_copies=2)
    assert "Giants: 2 transactions" in run_cli("inspect", "-", text=text).stdout
    assert (
        run_inspect("-", text="1 2\n" * 50 + make_row_text(200, n_copies=5))["giants"][
            "transactions"
        ]
        == 5
    )
    assert run_inspect("-", text=make_dense_text(90))["supports"][-1]["lower_bound"]


def test_large_input_is_sampled(tmp_path):
    run_cli("generate", "T10I4D400K", "-o", tmp_path / "data")
    estimate = next(
        entry for entry in run_inspect(tmp_path / "data")["supports"] if entry["support"] == "0.5%"
    )
    exact = int(run_cli("mine", tmp_path / "data", "0.5%", "--count").stdout)
    assert estimate["estimated"]
    assert exact / 2 < estimate["itemsets"] < 2 * exact


def test_control_characters_in_labels_are_escaped():
    stdout = run_cli("inspect", "-", "--layout", "baskets", text="\x1b[2J,b\n\x1b[2J\n").stdout
    assert "\x1b" not in stdout
    assert "\\x1b[2J" in stdout
    assert "0 transactions" in run_cli("inspect", "-", text="").stdout
