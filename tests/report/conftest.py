import pytest


@pytest.fixture
def omit_page_figures(monkeypatch):
    """For tests of the text in report.html, whose figures take a second to draw."""
    monkeypatch.setattr("dropexp.report.figures.has_history", lambda summary: False)
