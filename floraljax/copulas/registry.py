"""The families, by the names that users type. A new family is one file, and one line here."""

from pkgutil import resolve_name

from floraljax.copulas.archimedean.family import Family, Independence
from floraljax.errors import check_choice

DEPENDENT = {
    "clayton": "floraljax.copulas.archimedean.clayton:Clayton",
    "gumbel": "floraljax.copulas.archimedean.gumbel:Gumbel",
    "frank": "floraljax.copulas.archimedean.frank:Frank",
    "joe": "floraljax.copulas.archimedean.joe:Joe",
    "amh": "floraljax.copulas.archimedean.amh:AliMikhailHaq",
}
FAMILIES: dict[str, Family] = {
    "independence": Independence(),
    **{name: resolve_name(path)() for name, path in DEPENDENT.items()},
    **{f"survival_{name}": resolve_name(path)(survival=True) for name, path in DEPENDENT.items()},
}


def get(name: str) -> Family:
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]


def title(name: str) -> str:
    """The family's name in prose."""
    family = get(name)
    return "survival " * family.survival + (family.title or name.removeprefix("survival_").capitalize())
