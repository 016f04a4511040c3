"""The rating page in Chromium."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.evaluation.raters import PHONE, RaterClient, export_rows, open_device, run_server, write_study_files
from tests.helpers import SPECIAL_WORDS

LINE_COUNT = 6
DELAY_REQUESTS = """
const originalFetch = fetch;
window.fetch = (...args) => new Promise((resolve) => setTimeout(resolve, 300)).then(() => originalFetch(...args));
"""
expect.set_options(timeout=30_000)


def write_inputs(directory):
    """Each output ends in its expected rating. Even sentences have two distinct outputs, odd ones three."""
    good, poor = ([f"LINE{index} {'WORD ' * 3 * index}{rating}" for index in range(LINE_COUNT)] for rating in (5, 1))
    twin = [text if index % 2 else f"LINE{index} 3" for index, text in enumerate(good)]
    sources = [f"line {index}" for index in range(LINE_COUNT)]
    return write_study_files(directory, sources, good=good, poor=poor, twin=twin)


@pytest.fixture(scope="module")
def base_url(tmp_path_factory):
    with run_server(write_inputs(tmp_path_factory.mktemp("study"))) as url:
        yield url


@pytest.fixture
def rater(base_url, request):
    return RaterClient(base_url, request.node.name[-60:])


@pytest.fixture
def phone(browser_page):
    with open_device(browser_page, **PHONE) as context:
        yield context


def wait_for_sentence(page, item_id):
    page.get_by_role("heading", name=f"Sentence {item_id} of").wait_for()


def open_page(context, url, item_id=1):
    page = context.new_page()
    page.goto(url)
    wait_for_sentence(page, item_id)
    return page


def wait_until_saved(page):
    expect(page.get_by_role("status")).to_have_text("Saved")


def rate_sentence(page, item_id):
    wait_for_sentence(page, item_id)
    page.keyboard.type("".join(text[-1] for text in page.locator("legend .text").all_inner_texts()))


def get_rating_button(page, output_index, rating):
    return page.locator("fieldset").nth(output_index).get_by_role("radio").nth(rating)


def get_center(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_keyboard_ratings_survive_a_killed_server(browser_page, tmp_path):
    page, arguments = browser_page, write_inputs(tmp_path)
    with run_server(arguments) as base_url:
        page.goto(base_url)
        page.get_by_label("Your name").press_sequentially("Ann\n")
        for item_id in (1, 2):
            rate_sentence(page, item_id)
            page.keyboard.press("Enter")
        rate_sentence(page, 3)
        page.keyboard.type("c4 is odd")
        page.keyboard.press("Escape")
        page.keyboard.type("n")
        wait_for_sentence(page, 4)
        page.get_by_text("3 of 6 rated").wait_for()
    rows = export_rows(tmp_path)
    assert len(rows) == 9 and all(row["rating"] == row["output"][-1] for row in rows)
    assert rows[-1]["comment"] == "4 is odd"

    rate_sentence(page, 4)
    page.get_by_role("alert").get_by_text("Not saved").wait_for()
    assert "LINE" not in page.evaluate("JSON.stringify(localStorage)")
    link, page = page.url, page.context.new_page()
    browser_page.close()
    with run_server(arguments, port=urlsplit(base_url).port):
        page.goto(link)
        page.get_by_text("4 of 6 rated").wait_for()
        page.reload()
        wait_for_sentence(page, 5)
        page.keyboard.type("pp")
        wait_for_sentence(page, 3)
        assert page.get_by_role("radio", checked=True).count() == 3
        assert page.get_by_label("Comment").input_value() == "4 is odd"
        assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    rows = export_rows(tmp_path)
    assert len(rows) == 12 and all(row["rating"] == row["output"][-1] for row in rows)


def test_glosses_stay_text_and_the_end_is_shown(browser_page, tmp_path):
    text = " ".join(SPECIAL_WORDS)
    arguments = write_study_files(tmp_path, [text], one=[text], other=["=1+1"])
    with run_server(arguments, "--ref", tmp_path / "one", "--rater", text) as link:
        browser_page.goto(link)
        wait_for_sentence(browser_page, 1)
        assert sorted(browser_page.locator(".text").all_inner_texts()) == [text] * 3 + ["=1+1"]
        assert text in browser_page.locator("header").inner_text()
        browser_page.keyboard.type("33c@SUM(1)")
        wait_until_saved(browser_page)
        browser_page.reload()
        expect(browser_page.get_by_text("You have rated everything")).to_be_in_viewport()
    first, second = export_rows(tmp_path)
    assert (first["output"], second["output"], second["comment"]) == (text, "'=1+1", "'@SUM(1)")


def test_double_tap_neither_rates_nor_skips(phone, rater):
    page = open_page(phone, rater.url)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)  # The gap between taps must not depend on the load.
    for item_id in range(2, LINE_COUNT + 1):
        page.clock.run_for(1000)
        page.get_by_role("button", name="Next").tap()
        next_position = get_center(page.get_by_role("button", name="Next"))
        wait_for_sentence(page, item_id)
        page.clock.run_for(180)
        page.touchscreen.tap(*next_position)
        page.touchscreen.tap(*get_center(get_rating_button(page, 0, 3)))
    page.clock.run_for(1000)
    get_rating_button(page, 0, 4).tap()
    wait_until_saved(page)
    ratings = [rating for item_id in range(1, LINE_COUNT + 1) for rating in rater.get_ratings(item_id)]
    assert ratings == [None] * 13 + [4, None]


def test_text_typed_while_loading_is_a_comment(phone, rater):
    rater.rate_item(1, lambda _: 5)
    phone.add_init_script(DELAY_REQUESTS)
    page = open_page(phone, rater.url, 2)
    held_routes = []
    page.route("**/items/1", lambda route: held_routes.append(route))
    with page.expect_request("**/items/1"):
        page.keyboard.type("p0")
    page.keyboard.type("cnur 2 pu")
    expect(page.get_by_role("heading", level=1)).to_have_text("Loading sentence 1…")
    expect(page.locator("fieldset").first).to_be_hidden()
    held_routes[0].continue_()
    wait_for_sentence(page, 1)
    page.keyboard.type("nkte")
    wait_until_saved(page)
    assert [rater.get_item(item_id)["comment"] for item_id in (1, 2)] == ["nur 2 punkte", ""]
    assert (rater.get_ratings(1), rater.get_ratings(2)) == ([5, 5, 5], [None, None])


def test_scrolling_keys_do_not_rate(browser_page, rater):
    page = open_page(browser_page.context, rater.url)
    for key in ("Space", "ArrowDown"):
        page.keyboard.press(key)
    get_rating_button(page, 1, 2).click()
    page.keyboard.press("ArrowDown")
    wait_until_saved(page)
    assert rater.get_ratings(1) == [None, 2, None]


@pytest.mark.parametrize("clock_error_days", [-400, 400])
def test_offline_change_is_stored_only_if_it_is_newer(browser_page, phone, rater, clock_error_days):
    phone.add_init_script(f"const getNow = Date.now; Date.now = () => getNow() + {clock_error_days} * 86400000;")
    phone_page = open_page(phone, rater.url)
    phone.set_offline(True)
    phone_page.keyboard.type("1cold")
    phone_page.get_by_role("alert").get_by_text("Not saved").wait_for()

    laptop_page = open_page(browser_page.context, rater.url)
    laptop_page.keyboard.type("66cnew")
    wait_until_saved(laptop_page)
    phone_page.wait_for_timeout(2000)  # Changes closer together than the network latency count as a conflict.
    get_rating_button(phone_page, 1, 2).tap()
    phone_page.close()

    phone.set_offline(False)
    phone_page = open_page(phone, rater.url)
    assert rater.get_ratings(1) == [6, 2, None] and rater.get_item(1)["comment"] == "new"
    expect(phone_page.get_by_role("alert")).to_contain_text("“old” from this browser was not saved")
    expect(get_rating_button(phone_page, 0, 6)).to_be_checked()
    assert phone_page.evaluate("localStorage.length") == 0


def test_later_rating_in_a_second_tab_is_stored(browser_page, rater):
    tabs = [open_page(browser_page.context, rater.url) for _ in range(2)]
    for tab, rating in zip(tabs * 2, (1, 2, 3, 4), strict=True):
        tab.wait_for_timeout(1000)
        get_rating_button(tab, 0, rating).click()
        wait_until_saved(tab)
        assert rater.get_ratings(1)[0] == rating


def test_rating_works_without_local_storage(phone, rater):
    phone.add_init_script("Object.defineProperty(window, 'localStorage', { get() { throw new Error('denied'); } });")
    page = open_page(phone, rater.url)
    get_rating_button(page, 0, 4).tap()
    wait_until_saved(page)
    assert rater.get_ratings(1) == [4, None, None]


def test_partly_rated_sentence_is_reported_and_the_source_stays_visible(phone, rater):
    page = open_page(phone, rater.url)
    get_rating_button(page, 2, 4).tap()
    page.evaluate("scrollTo(0, 400)")
    expect(page.get_by_text("line 0", exact=True)).to_be_in_viewport(ratio=1)
    page.get_by_role("button", name="Next").tap()
    expect(page.get_by_text("Sentence 1 is only partly rated")).to_be_in_viewport()
    page.get_by_role("button", name="Finish it").tap()
    wait_for_sentence(page, 1)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_returning_rater_confirms_the_name(phone, base_url):
    rater = RaterClient(base_url, "Anna")
    page = phone.new_page()
    page.emulate_media(color_scheme="dark")
    page.goto(base_url)
    page.get_by_label("Your name").press_sequentially("anna\n")
    page.get_by_role("button", name="Yes, continue as Anna").tap()
    wait_for_sentence(page, 1)
    assert page.url == rater.url
    expect(page.locator("html")).to_have_css("background-color", "rgb(21, 24, 29)")
