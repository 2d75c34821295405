"""Which visits took place, and what each detected.

They are the entries' own visits if the entries spell out their zeros, and otherwise those of the visits
table.
"""

import numpy as np

from floraljax.errors import InputError
from floraljax.models.occupancy.reading import zeros
from floraljax.models.occupancy.reading.entries import Entries, read_entries
from floraljax.models.occupancy.reading.sources import MAX_TRIALS, Sources, counts, one_each
from floraljax.models.occupancy.reading.survey import Survey, check_size
from floraljax.regression.formula import Factor, natural_order
from floraljax.tables import Table, listing, option_name

_GIVE_VISITS = (
    f"Give a table of the visits made, with columns site and visit, as {option_name('visits')}. If every "
    "site had the same number, that number will do."
)


def read_detections(sources: Sources, covariates: set[str]) -> Survey:
    """The survey, without covariates. `covariates` names the columns that cannot be species or sites."""
    entries = read_entries(sources, covariates)
    if entries.visit is not None and sources.visit_count is None:
        survey = _by_visit(sources, entries, entries.visit)
    else:
        survey = _by_site(sources, entries)
    for note in entries.notes:
        survey = survey.noting(note)
    if not survey.sites:
        raise InputError(f"{entries.table.name} holds no visit that took place. Check the file.")
    listed = () if sources.sites is None else sources.key(sources.sites, "site").levels
    unvisited = natural_order(set(listed) - set(survey.sites))
    unexplained = [] if sources.visits else natural_order(set(unvisited) - set(entries.site.levels))
    zeros.refuse_lost_sites(sources, entries, survey, unexplained)
    if unvisited:
        survey = survey.noting(f"Left out, as they have no visit: sites {listing(unvisited)}.")
    return survey


def planned_visits(site: Factor, visit: Factor, species: tuple[str, ...] = ()) -> Survey:
    """A survey of the distinct visits among these, with nothing detected yet."""
    _, first = np.unique(site.codes * len(visit.levels) + visit.codes, return_index=True)
    check_size(len(first), len(species))
    detections = np.zeros((len(first), len(species)), np.int32)
    return Survey(site[first], visit[first], np.ones(len(first), np.int64), species, detections)


def locate(survey: Survey, site: Factor, visit: Factor) -> np.ndarray:
    """The survey's row for each of these visits, or -1."""
    assert survey.visit is not None
    width = len(survey.visit.levels)
    sites, visits = site.ordered(survey.sites).codes, visit.ordered(survey.visit.levels).codes
    held, wanted = survey.site.codes * width + survey.visit.codes, sites * width + visits
    rows = np.searchsorted(held, wanted)
    return np.where((sites >= 0) & (visits >= 0) & (np.append(held, -1)[rows] == wanted), rows, -1)


def _by_visit(sources: Sources, entries: Entries, visit: Factor) -> Survey:
    made, species = ~np.isnan(entries.value), entries.species
    survey = planned_visits(entries.site[made], visit[made], species.levels)
    spelled = _spells_zeros(entries, locate(survey, entries.site, visit), len(survey.trials))
    if not spelled and not made.all():
        problem = "has no value, in a list of sightings. Write 1 or 0, or delete the row."
        raise entries.error(~made, problem)
    if sources.visits is None and not spelled:
        raise InputError(
            f"{entries.table.name} lists sightings only, so its zeros are unknown. {_GIVE_VISITS}"
        )
    if sources.visits is not None:
        survey = _with_listed_visits(sources, sources.visits, entries, visit, survey)
    rows = locate(survey, entries.site, visit)
    _refuse_gaps(entries, ~made & (rows >= 0))
    seen = (entries.value > 0) & (species.codes >= 0)
    survey.detections[rows[seen], species.codes[seen]] = 1
    trials = sources.find(entries.table, "visits")
    if (
        trials is not None
        and (entries.value > 1).any()
        and sources.find(entries.table, "detected") == entries.table.find("detections")
    ):
        raise InputError(
            f"{entries.table.name} has both visits and counts out of {trials!r}. Keep one of the two."
        )
    return survey


def _spells_zeros(entries: Entries, rows: np.ndarray, visits: int) -> bool:
    """Whether a visit without detections would be in the table: one is, or most visits list a zero."""
    with_zero, with_detection = (
        len(np.unique(rows[found])) for found in (entries.value == 0, entries.value > 0)
    )
    return with_detection < visits or 2 * with_zero >= visits


def _with_listed_visits(
    sources: Sources, table: Table, entries: Entries, visit: Factor, own: Survey
) -> Survey:
    """The visits of the visits table, less those that the detections show were not made."""
    made = ~np.isnan(entries.value)
    site, listed = sources.key(table, "site"), sources.key(table, "visit")
    unlisted = made & (locate(planned_visits(site, listed), entries.site, visit) < 0)
    if unlisted.any():
        first = own.describe(locate(own, entries.site, visit)[unlisted][0])
        raise InputError(
            f"{entries.table.where(entries.row[unlisted])}: {first} is not in {table.name}. "
            "Add the visit there, or correct its labels."
        )
    recorded = locate(own, site, listed) >= 0
    marked = locate(planned_visits(entries.site, visit), site, listed) >= 0
    pairs = locate(own, entries.site, visit) * len(own.species) + entries.species.codes
    complete = len(np.unique(pairs[made & (entries.species.codes >= 0)])) == own.detections.size
    if not (complete and (entries.value == 0).any()):
        return planned_visits(site[recorded | ~marked], listed[recorded | ~marked], own.species)
    if marked.all():
        return own
    if len(np.unique(locate(own, entries.site, visit)[entries.value > 0])) == len(own.trials):
        raise InputError(
            f"{table.where(~marked)}: these visits are not in {entries.table.name}, where every visit has a "
            "detection. If they were made and nothing was seen, add them there with zeros. If they were not "
            "made, delete these rows."
        )
    return own.noting(
        f"{table.where(~marked)}: taken as not made, since the detections spell out their zeros and lack "
        "these visits."
    )


def _refuse_gaps(entries: Entries, gaps: np.ndarray) -> None:
    if gaps.any():
        problem = "has no value, though other species have one on that visit. Write 0 if it was not detected."
        raise entries.error(gaps, problem)


def _by_site(sources: Sources, entries: Entries) -> Survey:
    """Detections out of a number of visits."""
    made, species = ~np.isnan(entries.value), entries.species
    sites, trials = _trials(sources, entries)
    site = entries.site.ordered(sites).codes
    allowed = np.append(trials, np.nan)[site]
    if (made & np.isnan(allowed)).any():
        name = entries.site.labels[made & np.isnan(allowed)][0]
        lists = sources.sites is not None and sources.visit_count is not None
        fault = (
            f"Site {name!r} is not in the sites table."
            if lists
            else f"The number of visits to site {name!r} is unknown."
        )
        raise InputError(f"{fault} Add it, or correct the site's name.")
    check_size(len(sites), len(species.levels))
    detections = np.zeros((len(sites), len(species.levels)), np.int32)
    seen = (entries.value > 0) & (species.codes >= 0)
    if entries.visit is not None:
        planned, trials = trials, _tally(entries, entries.visit, site, trials, detections)
        zeros.refuse_invented_visits(entries, planned)
    else:
        trials[np.setdiff1d(site[~made & (site >= 0)], site[made])] = 0
        _refuse_gaps(entries, ~made & (np.append(trials, 0)[site] > 0))
        if (entries.value > allowed).any():
            problem = (
                "is more than the site's visits. Give the number of visits on which it was detected or, "
                f"if the column is a covariate, name it in {option_name('ignore')}."
            )
            raise entries.error(entries.value > allowed, problem)
        detections[site[seen], species.codes[seen]] = entries.value[seen]
        _refuse_repeats(entries, made & (species.codes >= 0), detections[site, species.codes])
        zeros.refuse_presences(sources, entries, trials)
    kept = np.flatnonzero(trials > 0)
    return Survey(
        Factor(kept, sites)[np.arange(len(kept))],
        None,
        trials[kept].astype(np.int64),
        species.levels,
        detections[kept],
    )


def _refuse_repeats(entries: Entries, counted: np.ndarray, kept: np.ndarray) -> None:
    pairs = (entries.site.codes * len(entries.species.levels) + entries.species.codes)[counted]
    if len(np.unique(pairs)) == len(pairs):
        return
    # Repeated ones could be one sighting entered twice, or sightings on two visits.
    if entries.value[counted].max() <= 1:
        raise InputError(
            f"{entries.table.name} repeats a site and species, but has no column 'visit'. Add it."
        )
    if (clash := counted & (kept != entries.value)).any():
        raise entries.error(clash, "differs from another row of this site and species. Keep one row.")


def _tally(
    entries: Entries, visit: Factor, site: np.ndarray, trials: np.ndarray, detections: np.ndarray
) -> np.ndarray:
    """Count the visits with a detection into `detections`. Returns `trials` less the visits not made."""
    made = ~np.isnan(entries.value)
    visits, owner = np.unique(site * len(visit.levels) + visit.codes, return_inverse=True)
    home, took_place = visits // len(visit.levels), np.bincount(owner, made) > 0
    _refuse_gaps(entries, ~made & took_place[owner])
    if (over := np.bincount(home, minlength=len(trials)) > trials).any():
        name = entries.site.labels[over[site]][0]
        raise InputError(
            f"Site {name!r} has more visits in {entries.table.name} than the number given, so the sites may "
            f"not all have had the same number. {zeros.GIVE_TABLE}"
        )
    seen = (entries.value > 0) & (entries.species.codes >= 0)
    which, species = np.unique([owner[seen], entries.species.codes[seen]], axis=1)
    np.add.at(detections, (home[which], species), 1)
    return trials - np.bincount(home[~took_place], minlength=len(trials))


def _trials(sources: Sources, entries: Entries) -> tuple[tuple[str, ...], np.ndarray]:
    """The sites, and the number of visits to each (NaN if unknown)."""
    if sources.visit_count is not None:
        listed = set(entries.site.levels)
        spelled = (entries.value == 0) & (entries.species.codes >= 0)
        if sources.sites is not None and not spelled.any():
            listed = set(sources.key(sources.sites, "site").levels)
        return tuple(natural_order(listed)), np.full(len(listed), float(sources.visit_count))
    own = entries.table if sources.find(entries.table, "site") else None
    for table in own, sources.visits, sources.sites:
        if table is not None and (column := sources.find(table, "visits")):
            site, trials = sources.key(table, "site"), counts(table, column)
            if (trials > MAX_TRIALS).any():
                raise table.error(
                    trials > MAX_TRIALS, column, f"is more than {MAX_TRIALS:,} visits. Check it."
                )
            return site.levels, one_each(table, column, trials, site.codes, len(site.levels), "site")
    if sources.visits is None:
        problem = f"{entries.table.name} has no column 'visit', nor a column 'visits' to count them."
        if own is not None and len(entries.header.levels) > 1 and sources.wide is None:
            raise InputError(
                f"{problem} If its columns ({listing(entries.header.levels, most=3)}) are visits to one "
                f"species, give {option_name('wide', 'visits')}. If they are species, the visits are needed. "
                f"{_GIVE_VISITS}"
            )
        raise InputError(f"{problem} {_GIVE_VISITS}")
    planned = planned_visits(sources.key(sources.visits, "site"), sources.key(sources.visits, "visit"))
    return planned.sites, np.bincount(planned.site.codes).astype(float)
