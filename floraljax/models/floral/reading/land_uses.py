"""A site under two land uses: a design, as when each landscape has three habitats, or a slip."""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.labels import Groups, Labels
from floraljax.models.floral.reading.records import Records
from floraljax.tables import counted, listing, option_name, quoted

_RARE = 0.2  # of a land use's sites


def check_land_uses(records: Records, visit: Labels) -> None:
    """Refuse one visit under two land uses if rows are copies, or if those land uses hardly share sites."""
    site, land_use = records.site, records.land_use
    first = records.site_periods.first
    pairs = first[Groups.by(land_use.codes[first], site.codes[first]).first]
    shared = np.bincount(site.codes[pairs]) > 1
    if not shared.any():
        return
    usual = np.bincount(land_use.codes[pairs], shared[site.codes[pairs]]) > _RARE * np.bincount(
        land_use.codes[pairs]
    )
    by_design = np.bincount(site.codes[pairs], usual[land_use.codes[pairs]]) > 0
    occasions = Groups.by(site.codes, records.period.codes, visit.codes)
    conflict = occasions.differing(land_use.codes)
    if not records.options.get("collapse"):
        conflict &= ~by_design[site.codes]
    if conflict.any():
        rows = occasions.rows_with(conflict)
        names = [land_use.names[code] for code in np.unique(land_use.codes[rows])]
        choice = f"{site.at(int(rows.argmax()))}={names[0]}"
        raise InputError(
            f"{records.table.where(rows, records.columns.land_use[0])}: one visit ({records.describe(rows)}) "
            f"has the land uses {listing(map(quoted, names))}. Correct the rows, or choose one, as in "
            f"{quoted(choice)}, with {option_name('site_land_use')}. If they are separate plots, "
            f"give {records.site_option(','.join(records.columns.land_use))}."
        )
    shown = listing((quoted(site.names[code]) for code in np.flatnonzero(shared)), int(shared.sum()), most=3)
    records.notes.append(
        f"{counted(int(shared.sum()), 'site')} with more than one land use ({shown}) counted in each of them."
    )
