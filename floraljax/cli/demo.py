"""`floraljax demo`: a whole analysis of a simulated survey, for any model that offers one."""

from pkgutil import resolve_name
from typing import Any

import click

from floraljax import registry
from floraljax.terminal import common

_offered = (resolve_name(name) for kind in registry.MODELS if (name := registry.spec(kind).demo))
DEMOS: dict[str, common.Demo] = {one.name: one for one in _offered}


@click.command(
    short_help="Run a whole analysis on a simulated survey.",
    epilog="\n\n".join(one.about for one in DEMOS.values()),
)
@click.argument("model", type=click.Choice(list(DEMOS)), default=next(iter(DEMOS)))
@common.options(*(option for one in DEMOS.values() for option in one.options))
@common.prior_option
@common.sampling_options
@common.output_options
def demo(model: str, **given: Any) -> None:
    """Fit a simulated survey, and write the results as the real command would."""
    DEMOS[model].run(given)
