"""Where shards run. A launcher is a function of a folder, the runs of replicates it lacks, and `progress`."""

from floraljax.studies.launchers.dask import Dask
from floraljax.studies.launchers.local import Launcher, Local
from floraljax.studies.launchers.slurm import Slurm

__all__ = ["Dask", "Launcher", "Local", "Slurm"]
