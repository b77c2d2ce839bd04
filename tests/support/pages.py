"""The HTML of a report, and what a reader sees and does on its page."""

from octopus_check import Options, Session
from octopus_check.report.page.html import page as page_html


def report_html(*studies, **options):
    with Session(Options(**options)) as session:
        return page_html(session.run(*studies), session.page_data())


def read(page, opener=".browse"):
    """Opens the reader, and gives the heading of each side."""
    page.locator(opener).first.click()
    return headings(page)


def headings(page):
    page.wait_for_selector("dialog[open]")
    return page.locator("dialog h3").all_text_contents()


def choose(page, pane, **choices):
    for name, value in choices.items():
        page.select_option(f"#{pane} [name={name}]", str(value))


def saved(page, button):
    with page.expect_download() as download:
        page.locator(button).first.click()
    return download.value.suggested_filename, download.value.path().read_bytes()


def titles(within):
    return within.locator("figcaption b").all_text_contents()


def points(figure):
    return figure.locator(".mark title").all_text_contents()
