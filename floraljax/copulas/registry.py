"""The families, by the names that users type."""

from floraljax.copulas.amh import AliMikhailHaq
from floraljax.copulas.clayton import Clayton
from floraljax.copulas.family import Family, Independence
from floraljax.copulas.frank import Frank
from floraljax.copulas.gumbel import Gumbel
from floraljax.copulas.joe import Joe
from floraljax.errors import check_choice

DEPENDENT: dict[str, type[Family]] = {
    "clayton": Clayton,
    "gumbel": Gumbel,
    "frank": Frank,
    "joe": Joe,
    "amh": AliMikhailHaq,
}
FAMILIES: dict[str, Family] = {
    "independence": Independence(),
    **{name: family() for name, family in DEPENDENT.items()},
    **{f"survival_{name}": family(survival=True) for name, family in DEPENDENT.items()},
}


def get(name: str) -> Family:
    check_choice("family", name, FAMILIES)
    return FAMILIES[name]
