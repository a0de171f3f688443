"""The report, used in a real browser."""

import re

import numpy as np
import pytest

import rlbench

NASTY = "<a href=x>b</a><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    line = "env=cliff budget.episodes=300 algo=q_learning,sarsa algo.alpha=0.05,0.5,0.2 seeds=10"
    out = tmp_path_factory.mktemp("browser") / "study"
    return rlbench.train(
        [*line.split(), f"reward.name='{NASTY}',plain", "mlflow.enabled=false", f"out={out}"]
    )


def opened(browser, study, width):
    page, trouble = browser().new_page(viewport={"width": width, "height": 900}), []
    page.on("pageerror", trouble.append)
    page.on("dialog", trouble.append)
    page.on(
        "request",
        lambda request: (
            request.url.startswith(("file:", "blob:", "data:")) or trouble.append(request)
        ),
    )
    page.goto(study.report.as_uri())
    page.wait_for_selector("body[data-ready]")
    return page, trouble


def drawn(page):
    lines = "c => (c.data ?? []).filter(t => t.hoverinfo == 'text').map(t => [t.name, t.x, t.y])"
    return {name: np.array(points) for name, *points in page.locator(".main").evaluate(lines)}


def column(page, name):
    table = page.locator("table.sortable")
    place = table.locator("th").all_text_contents().index(name) + 1
    return table.locator(f"tbody tr:visible td:nth-child({place})").all_text_contents()


def test_rows_are_sorted_picked_filtered_and_grouped(browser, study):
    page, trouble = opened(browser, study, 1300)
    assert page.locator("h1").text_content() == "q_learning, sarsa on cliff"
    assert "rlbench train env=cliff" in page.locator("code").first.text_content()
    assert page.locator(".verdict").bounding_box()["y"] < 200 and len(drawn(page)) == 12

    for sign in (1, -1):
        page.get_by_role("button", name="mean training return").click()
        means = [sign * float(cell) for cell in column(page, "mean training return")]
        assert means == sorted(means) and means[0] < means[-1]

    page.get_by_role("button", name="none").click()
    assert drawn(page) == {}
    page.select_option("[data-filter='reward.name']", label="plain")
    page.select_option("[data-filter='algo.alpha']", label="0.5")
    assert column(page, "algo.alpha") == ["0.5"] * 2 and len(drawn(page)) == 2
    sarsa, q_learning = sorted(
        page.locator(".maps figcaption").all_text_contents(), key=lambda c: "q_l" in c
    )
    assert "takes 13 steps, for a return of -13" in q_learning and "the optimum is -13" in sarsa
    assert int(re.search(r"takes (\d+) steps", sarsa)[1]) > 13
    page.locator("tbody tr:visible", has_text="q_learning").last.click()
    assert list(drawn(page)) == ["sarsa α=0.5 reward.name=plain"]

    page.select_option("[data-filter='algo.alpha']", label="all")
    page.select_option("[data-group]", "algo")
    page.select_option("[data-metric]", "train/episode_steps")
    page.check("[data-linear]")
    figure = rlbench.plot(study, by="algo", where="reward.name=plain", metric="train/episode_steps")
    assert list(drawn(page)) == ["q_learning", "sarsa"]
    for points, line in zip(drawn(page).values(), figure.axes[0].lines, strict=True):
        np.testing.assert_allclose(points, line.get_data(), rtol=1e-4)

    page.select_option("[data-filter='reward.name']", label=NASTY)
    page.select_option("[data-group]", "reward.name")
    page.select_option("[data-metric]", "train/reward")
    page.locator(".main").scroll_into_view_if_needed()
    middle = """line => { const p = line.getPointAtLength(line.getTotalLength() / 2)
        .matrixTransform(line.getScreenCTM()); return [p.x, p.y] }"""
    page.mouse.move(*page.locator(".main .scatterlayer .js-line").last.evaluate(middle))
    assert NASTY.split(" onerror")[0] in page.locator(".main .hovertext").text_content()
    assert not trouble and not page.locator("body img, svg a").count()


def test_it_reads_on_a_phone_and_prints_whole(browser, study):
    page, trouble = opened(browser, study, 390)
    widest = "[...document.querySelectorAll('{}')].map(e => e.getBoundingClientRect().right)"
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert "more columns" in page.locator(".more").last.text_content()
    page.set_viewport_size({"width": 700, "height": 900})
    page.emulate_media(media="print")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert max(page.evaluate(widest.format("table, .main-svg, pre"))) <= 680
    is_cut = (
        "[...document.querySelectorAll('.scroll')].some(e => e.scrollHeight > e.clientHeight + 1)"
    )
    assert not page.evaluate(is_cut) and page.locator("pre").is_visible() and not trouble
