"""The samplers, by name. Each is imported on first use, so listing them does not import JAX.

A new sampler is one file, meeting `contracts.Sampler`, and one line here.
"""

from pkgutil import resolve_name

from floraljax.contracts import Sampler
from floraljax.errors import InputError, check_choice

SAMPLERS = {
    "metropolis": "floraljax.samplers.metropolis:Metropolis",
    "componentwise": "floraljax.samplers.componentwise:Componentwise",
    "nuts": "floraljax.samplers.nuts:NUTS",
    "chees": "floraljax.samplers.chees:ChEES",
    "mala": "floraljax.samplers.mala:MALA",
    "numpyro-nuts": "floraljax.samplers.numpyro_nuts:NumPyroNUTS",
}


def resolve(sampler: str | Sampler) -> Sampler:
    """The sampler of that name with its default settings, or `sampler` itself if it is one already."""
    if isinstance(sampler, str):
        check_choice("sampler", sampler, SAMPLERS)
        return resolve_name(SAMPLERS[sampler])()
    if isinstance(sampler, type):
        raise InputError(
            f"`sampler` is the class {sampler.__name__}. Pass an instance of a sampler, or a name."
        )
    if not all(callable(getattr(sampler, method, None)) for method in ("plan", "init", "advance")):
        raise InputError(
            f"`sampler` must be one of {', '.join(SAMPLERS)}, or have `plan`, `init` and `advance` methods, "
            f"which {type(sampler).__name__} lacks. Wrap another library's kernel in "
            "floraljax.BlackJAXKernel or floraljax.NumPyroKernel."
        )
    return sampler
