"""A site under two land uses: a design, as when each landscape has three habitats, or a mistake."""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.floral.reading.records import Records
from floraljax.tables import Factor, RowGroups, counted, listing, option_name, quoted

_SHARED_BY_DESIGN = 0.2  # a land use that shares more of its sites than this does so by design


def check_land_uses(records: Records, visit: Factor) -> None:
    """Refuse one visit under two land uses if rows are copies, or if those land uses hardly share sites."""
    site, land_use = records.site, records.land_use
    pair_site, pair_land_use = site.codes[records.sites.first], land_use.codes[records.sites.first]
    shared = np.bincount(pair_site) > 1
    if not shared.any():
        return
    sharing = np.bincount(pair_land_use, shared[pair_site]) > _SHARED_BY_DESIGN * np.bincount(pair_land_use)
    by_design = np.bincount(pair_site, sharing[pair_land_use]) > 0
    occasions = RowGroups.by(site, records.period, visit)
    conflict = occasions.differing(land_use)
    if not records.options.get("collapse"):
        conflict &= ~by_design[site.codes]
    if conflict.any():
        rows = occasions.rows_with(conflict)
        names = land_use[rows].levels
        choice = f"{site.at(rows.argmax())}={names[0]}"
        raise InputError(
            f"{records.table.where(rows, records.columns.land_use[0])}: one visit ({records.describe(rows)}) "
            f"has the land uses {listing(map(quoted, names))}. Correct the rows, or choose one, as in "
            f"{quoted(choice)}, with {option_name('site_land_use')}. If they are separate plots, "
            f"give {records.site_option(','.join(records.columns.land_use))}."
        )
    shown = listing((quoted(site.levels[code]) for code in np.flatnonzero(shared)), int(shared.sum()), most=3)
    records.notes.append(
        f"{counted(int(shared.sum()), 'site')} with more than one land use ({shown}) counted in each of them."
    )
