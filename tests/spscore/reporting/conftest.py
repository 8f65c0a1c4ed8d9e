import pytest
from matplotlib.figure import Figure


@pytest.fixture
def plots(monkeypatch):
    """The report's figures by title. They are not drawn, which would take nearly all of a report's time."""
    kept = {}
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: kept.update({figure.get_suptitle(): figure}))
    return kept
