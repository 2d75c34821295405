import pytest

from floraljax.copulas import FAMILIES
from floraljax.margins import MARGINS
from tests.parts.kumaraswamy import Kumaraswamy
from tests.parts.mixture import GaussianMixture


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setitem(MARGINS, "kumaraswamy", Kumaraswamy())
    monkeypatch.setitem(FAMILIES, "mixture", GaussianMixture())
