"""Running shards in this process, on all its cores or GPUs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from floraljax import engine
from floraljax.engine.placement import cores, devices
from floraljax.studies import shards
from floraljax.studies.folder import Folder
from floraljax.studies.shards import Shard
from floraljax.studies.study import Study

# A launcher stores the runs in the folder, and tells `progress` the number of replicates in each shard done.
type Launcher = Callable[[Folder, Sequence[Shard], engine.Progress], None]


@dataclass(frozen=True)
class Local:
    def __call__(self, folder: Folder, runs: Sequence[Shard], progress: engine.Progress) -> None:
        run_here(folder, cut_here(folder.study, runs), progress)


def cut_here(study: Study, runs: Sequence[Shard]) -> list[Shard]:
    return shards.cut(study, runs, len(devices()) if has_gpu() else cores(), has_gpu())


def has_gpu() -> bool:
    return devices()[0].platform != "cpu"


def run_here(folder: Folder, todo: Sequence[Shard], progress: engine.Progress) -> None:
    """A shard to each core. If there are too few for that, all the cores work on each in turn."""

    def run(shard: Shard) -> None:
        if not folder.has(shard):  # Another run may have stored it by now.
            folder.put(shard, shards.compute(folder.study, shard))
        progress(len(shard.replicates))

    if has_gpu() or len(todo) >= cores():
        engine.parallel_map(run, todo)
    else:
        for shard in todo:
            run(shard)
