"""`floraljax doctor`: what is installed, and what it will run on."""

import platform
import shutil
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import click

from floraljax.cli.common import show_table

PACKAGES = ("floraljax", "jax", "jaxlib", "blackjax", "numpyro", "arviz-stats", "distributed", "submitit")


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return "not installed"


def _has_nvidia_driver() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


@click.command(short_help="Show the devices, versions and cache.")
def doctor() -> None:
    """Show the versions, devices and cache that fits will use, and say if a GPU is going unused."""
    from floraljax.engine.placement import cores, devices
    from floraljax.engine.programs import CACHE_BYTES, cache_folder

    folder = cache_folder()
    sizes = [path.stat().st_size for path in folder.glob("*")]
    rows = [
        ("Python", platform.python_version()),
        *((name, _installed(name)) for name in PACKAGES),
        ("Cores", cores()),
        *(("Device", f"{device.platform} {device.id}: {device.device_kind}") for device in devices()),
        ("Cache", f"{folder}: {len(sizes)} programs, {sum(sizes) >> 20} of {CACHE_BYTES >> 20} MB"),
    ]
    show_table(["Item", "Found"], rows)
    if _has_nvidia_driver() and devices()[0].platform == "cpu":
        click.echo(
            "\nThis machine has an NVIDIA driver, but JAX cannot use a GPU. Install its CUDA build with\n"
            "  pip install 'jax[cuda13]'\n"
            "and check that JAX_PLATFORMS and CUDA_VISIBLE_DEVICES do not hide the card."
        )
