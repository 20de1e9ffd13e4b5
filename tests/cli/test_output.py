"""Standard output that cannot take what is printed."""

import subprocess
import sys
from pathlib import Path


def test_a_full_disk_gets_one_line():
    with Path("/dev/full").open("w") as full:
        ran = subprocess.run([sys.executable, "-um", "yk_shim.cli", "--version"], stdout=full, stderr=subprocess.PIPE)
    assert (ran.returncode, ran.stderr) == (1, b"yk-shim: cannot write the output: No space left on device\n")
