"""The HTML report, in headless Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.harness import SAMPLE_DIRECTORY, run_cli
from tests.test_layouts import to_csv_bytes

BROWSER = next(
    filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
)
BROWSER_ARGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        # Chromium hangs with the sanitizers' libraries.
        environment = os.environ | {"LD_PRELOAD": ""}
        yield playwright.chromium.launch(
            executable_path=BROWSER, args=BROWSER_ARGS, env=environment
        )


@pytest.fixture
def open_report(browser, tmp_path):
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith("http") and errors.append(request.url)
    )

    def open_page(*args, **options):
        assert run_cli(*args, "-o", tmp_path / "report.html", **options).returncode == 0
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield open_page
    page.close()
    assert errors == []


def test_search_sort_and_filter(open_report):
    options = ["rules", SAMPLE_DIRECTORY / "shop.dat", "-s", 10, "-c", 0.5]
    page = open_report(*options)
    n_rules = int(run_cli(*options, "--count").stdout)
    expect(page.locator("h1")).to_have_text("Association rules in shop.dat")
    expect(page.locator("#summary")).to_contain_text(f"all {n_rules:,} rules")
    expect(page.locator("#metadata")).to_contain_text("Minimum confidence50%")
    assert str(SAMPLE_DIRECTORY) not in page.content()
    assert page.locator("#scatter .point").count() > 20
    assert page.locator("#graph .point").count() == 12

    page.get_by_role("button", name="Count").click()
    top_rule = run_cli(*options, "--top", 1).stdout
    expect(page.locator("#rows td").nth(1)).to_have_text(top_rule.split("(")[1].split(",")[0])
    expect(page.locator(".description").first).to_contain_text("times the usual rate")

    item = top_rule.split()[0]
    page.fill("#search", item.upper())
    page.fill("#min-confidence", "80")
    n_matches = int(run_cli(*options[:-1], 0.8, "--with", item, "--count").stdout)
    expect(page.locator("#matches")).to_have_text(f"{n_matches:,} of {n_rules:,}")
    page.fill("#search", "nothing like it")
    expect(page.locator("#rows tr")).to_have_count(0)


@pytest.mark.parametrize("command", ["rules", "mine"])
def test_labels_are_html_escaped(open_report, command):
    labels = ["</script><script>hacked=1</script>", "<a href='//x'>{{script}}</a>", "<b>&lt"]
    page = open_report(
        command, "-", "-s", 1, "--layout", "baskets", text=to_csv_bytes([labels, labels[:1]])
    )
    assert set(page.locator(".item").all_text_contents()) == set(labels)
    assert page.evaluate("window.hacked") is None
    assert page.locator("main a").count() == 0
    assert "<b>&lt" in page.locator("#graph").text_content()


def test_large_result_is_truncated_with_notice(open_report):
    options = ["mine", SAMPLE_DIRECTORY / "dense.dat", 150]
    n_itemsets = int(run_cli(*options, "--count").stdout)
    expected = f"{n_itemsets:,} itemsets were found. This report shows the 10,000 best by count."
    expect(open_report(*options).locator("#summary")).to_have_text(expected)
    assert f"the best of {n_itemsets:,}" in run_cli(*options, "--format", "html").stderr


def test_empty_result_shows_notice(open_report):
    expect(open_report("rules", "-", "-s", 5, text="1 2\n").locator("#summary")).to_contain_text(
        "No rule"
    )


def test_sorting_breaks_ties_by_count_and_ranks_p_values_by_logarithm(open_report):
    text = "a b\n" * 900 + "y z\n" * 1800 + "q\n" * 4000
    page = open_report("rules", "-", "-s", 5, text=text)
    page.check("#all-measures")
    for column, count in (("Confidence", "1,800"), ("Lift", "900"), ("p-value", "1,800")):
        page.get_by_role("button", name=column).click()
        expect(page.locator("#rows td").nth(1)).to_have_text(count)
