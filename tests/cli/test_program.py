"""The command as a process: signals, pipes, encodings and what it imports."""

import os
import signal
import subprocess
import sys

import pytest

# A command that is stuck in compiled code, where Python runs no signal handler, with a file half-written.
STUCK = """
import hashlib, signal, sys, time
from floraljax.terminal import interrupts
from floraljax.cli import main
from floraljax.files import replacing

@main.command()
def stuck():
    with interrupts.ending("Run it again."), replacing("result.csv") as scratch:
        scratch.write_text("half")
        print("stuck", flush=True)
        hashlib.pbkdf2_hmac("sha512", b"", b"", 2**31 - 1)

@main.command()
def queued():
    try:
        with interrupts.ending("", unwinds=True):
            print("stuck", flush=True)
            time.sleep(600)
    except KeyboardInterrupt:
        print("cancelled the jobs", file=sys.stderr)
        raise

@main.command()
def label():
    print("\\u00e4ng \\u8349\\u5730")

# A shell ignores Ctrl-C for what it runs in the background, as these tests may be.
signal.signal(signal.SIGINT, signal.default_int_handler)
main()
"""


def start(command, folder, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", STUCK, command],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    ("command", "said"), [("stuck", b"Interrupted. Run it again."), ("queued", b"cancelled the jobs")]
)
def test_a_signal_ends_a_command_and_leaves_nothing_half_written(tmp_path, number, command, said):
    (tmp_path / "result.csv").write_text("earlier")
    with start(command, tmp_path) as process:
        try:
            assert process.stdout.readline() == b"stuck\n"
            process.send_signal(number)
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert process.returncode == 1
    assert said in errors and b"Traceback" not in errors
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"result.csv": "earlier"}


def test_a_label_that_the_terminal_cannot_show_is_spelled_out(tmp_path):
    output, errors = start("label", tmp_path, PYTHONIOENCODING="cp1252").communicate(timeout=60)
    assert (output, errors) == (b"\xe4ng \\u8349\\u5730\n", b"")


@pytest.mark.slow
def test_a_fit_without_a_report_imports_no_library_of_the_other_commands(tmp_path):
    (tmp_path / "visits.csv").write_text(
        "site,period,cover_pct\n" + "".join(f"{n // 2},early,{1 + n * 7 % 11}\n" for n in range(64))
    )
    words = [sys.executable, "-X", "importtime", "-m", "floraljax", "fit", "visits.csv", "--no-report"]
    done = subprocess.run([*words, "--family", "clayton"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    unneeded = {"arviz_stats", "formulaic", "jinja2", "matplotlib", "numpyro", "openpyxl", "rich", "xarray"}
    assert "jax" in imported and not imported & (unneeded | {"pyarrow.parquet", "scipy.stats"})
