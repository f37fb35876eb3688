"""The libraries that plaudit is compared with, each installed in an environment of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

HOME = Path(__file__).parent / ".peers"

# PyTorch comes first and alone, so that the resolver does not choose another build for its dependants.
TORCH = ["torch==2.13.0"]
ENVIRONMENTS = ["gymnasium[mujoco]==1.4.0", "psutil"]
OTHER_INPUTS = ["ale-py", "box2d", "opencv-python-headless", "pygame-ce"]

# The `pip install` commands of each peer, in order.
REQUIREMENTS = {
    "sb3": [TORCH, ["stable-baselines3==2.9.2", "sb3-contrib==2.9.2", *ENVIRONMENTS, *OTHER_INPUTS]],
    "sbx": [TORCH, ["sbx-rl==0.28.0", "stable-baselines3==2.9.2", *ENVIRONMENTS]],
    # Rejax is faster on this JAX than on later ones.
    "rejax": [["rejax==0.1.3", "gymnax==0.0.9", "jax==0.10.2", "psutil"]],
    # RLtools also needs a C++ compiler and OpenBLAS (Debian's libopenblas-dev).
    "rltools": [["rltools==2.2.1", "setuptools", *ENVIRONMENTS]],
}


def default_python():
    """Python 3.11, on which the pins are known to work together, or else the current interpreter."""
    return shutil.which("python3.11") or sys.executable


def install(peer, base_python):
    """Install a peer unless it is there with these very pins, and return its interpreter."""
    folder = HOME / peer
    python, receipt = folder / "bin" / "python", folder / "requirements.installed"
    wanted = repr((base_python, REQUIREMENTS[peer]))
    if not receipt.exists() or receipt.read_text() != wanted:
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        subprocess.run([base_python, "-m", "venv", "--clear", folder], check=True)
        for packages in REQUIREMENTS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        receipt.write_text(wanted)
    return python
