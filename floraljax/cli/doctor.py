"""`floraljax doctor`: what is installed, and what it will run on."""

import os
import platform
import shutil
import tempfile
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import click

from floraljax.extras import install_command
from floraljax.files import nearest_existing
from floraljax.terminal.common import plain, show_table

PACKAGES = ("floraljax", "jax", "jaxlib", "blackjax", "numpyro", "arviz-stats", "distributed", "submitit")
CUDA_PLUGINS = ("jax-cuda13-plugin", "jax-cuda12-plugin")
MISSING = "not installed"


@click.command(short_help="Show the devices, versions and cache.")
def doctor() -> None:
    """Show the versions, devices and cache that fits will use, and say if a GPU is going unused.

    The exit status is 1 if JAX finds no device at all.
    """
    from floraljax.engine.placement import cores, devices
    from floraljax.stamp import stamp

    try:
        found, failure = devices(), None
    except (RuntimeError, AssertionError) as error:  # JAX asserts when JAX_PLATFORMS leaves it no backend.
        found, failure = [], str(error)
    rows = [
        ("Python", platform.python_version()),
        *((name, _installed(name)) for name in PACKAGES),
        ("Source", stamp()["source"]),
        ("Cores", cores()),
        *(("Device", f"{device.platform} {device.id}: {device.device_kind}") for device in found),
        ("Cache", _cache()),
    ]
    show_table(["Item", "Found"], rows)
    if _has_nvidia_driver() and all(device.platform == "cpu" for device in found):
        click.echo(f"\nThis machine has an NVIDIA driver, but JAX cannot use a GPU. {_gpu_remedy()}")
    if failure is not None:
        raise click.ClickException(f"JAX has no device, so nothing can run. Check JAX_PLATFORMS. {failure}")


def _installed(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return MISSING


def _cache() -> str:
    from floraljax.engine import cache, privacy, processor

    if not privacy.CAN_CHECK:
        return "none, as who may write to a folder cannot be checked on this system"
    if processor.features() is None:
        return "none, as this processor's features are unknown"
    folder = cache.folder()
    try:
        if reason := privacy.exposure(folder):
            return f"{folder} is not used, as {reason}. Set FLORALJAX_CACHE to a private folder."
        tempfile.TemporaryFile(dir=nearest_existing(folder)).close()
    except OSError as error:
        return f"{folder} cannot be written ({error.strerror}), so no program is kept. Set FLORALJAX_CACHE."
    sizes = [entry.size for entry in cache.entries()]
    return f"{folder}: {len(sizes)} programs, {sum(sizes) >> 20} of {cache.MAX_BYTES >> 20} MB"


def _has_nvidia_driver() -> bool:
    return Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi") is not None


def _gpu_remedy() -> str:
    if all(_installed(name) == MISSING for name in CUDA_PLUGINS):
        return f"Install the cuda extra with:\n  {install_command('cuda')}"
    settings = [name for name in ("JAX_PLATFORMS", "CUDA_VISIBLE_DEVICES") if name in os.environ]
    return " ".join(
        [
            "Its CUDA build is installed.",
            *(f"{name}={plain(os.environ[name])} may hide the card." for name in settings),
            "Check that nvidia-smi lists the card, and that the driver is new enough for that build.",
        ]
    )
