"""Asynchronous advantage actor-critic (Mnih et al., 2016)."""

from plaudit.algorithms.a2c import A2C


class A3C(A2C):
    """A2C's gradient, computed by several processes that never wait for one another.

    Each has `n_envs` environments of its own. It takes the shared parameters, collects, calls `gradient`,
    and calls `apply` on whatever the shared parameters and RMSProp statistics have become meanwhile.
    """

    name = "a3c"
    asynchronous = True
