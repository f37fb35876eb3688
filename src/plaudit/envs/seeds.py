"""A seed for every episode of every copy of an environment.

An episode that has its own seed can be replayed without those before it, whichever generator the
environment seeds. Hashing keeps neighbouring seeds and copies apart, which `seed + i` does not.
"""

import hashlib

import numpy as np


def root_key(seed: np.random.SeedSequence) -> bytes:
    """Bytes that stand for a seed sequence. Unlike `spawn`, this leaves the sequence as it was."""
    return seed.generate_state(4).astype("<u4").tobytes()


def episode_seed(key: bytes, copy: int, episode: int) -> int:
    """A seed of 30 bits, so that a simulator can add to it and still keep it in a C int."""
    digest = hashlib.blake2s(b"%b %d %d" % (key, copy, episode), digest_size=4).digest()
    return int.from_bytes(digest) >> 2
