import subprocess
import sys

import pytest

from floraljax.errors import InputError
from floraljax.samplers import resolve
from floraljax.samplers.adapters import BlackJAXKernel
from floraljax.samplers.componentwise import Componentwise
from floraljax.samplers.nuts import NUTS


def test_listing_the_samplers_does_not_import_jax():
    code = "import sys, floraljax.samplers as s; assert 'nuts' in s.SAMPLERS and 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: resolve("NUTS"), "Did you mean 'nuts'"),
        (lambda: resolve(NUTS), "Pass an instance"),
        (lambda: resolve(print), "BlackJAXKernel"),
        (lambda: NUTS(target=90), "between 0 and 1"),
        (lambda: NUTS(max_doublings=0), "from 1 to 20"),
        (lambda: Componentwise(decay=0.5), "above 0.5"),
        (lambda: BlackJAXKernel(("init", "step")), "builds a kernel"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
