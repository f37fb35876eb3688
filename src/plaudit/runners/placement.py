"""Which devices a run uses, and how its programs are spread over them."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from plaudit.core import concurrency
from plaudit.core.arrays import Tree
from plaudit.core.errors import UsageError

AXIS = "cores"
CPU_OPTIONS = {"xla_backend_optimization_level": 1}  # compiles in half the time, and runs as fast
SPREAD_OPTIONS = CPU_OPTIONS | {
    "xla_cpu_multi_thread_eigen": False,  # the cores are busy already
    # By default XLA aborts the process when one core has waited 40 s for another, as after Ctrl-Z.
    "xla_cpu_collective_call_terminate_timeout_seconds": 10**8,
    "xla_cpu_collective_call_warn_stuck_seconds": 10**7,
}


def find_devices(kind: str | None, suits_gpu: bool) -> list[Any]:
    """The devices of this kind. With no kind, a GPU only if there is one and the work is large enough for it."""
    has_gpu = kind != "cpu" and jax.default_backend() == "gpu"
    if kind == "gpu" and not has_gpu:
        raise UsageError('JAX finds no GPU. Install the driver and pip install ".[cuda]", or use device="cpu".')
    return jax.local_devices(backend="gpu" if has_gpu and (kind or suits_gpu) else "cpu")


@dataclass(frozen=True)
class Placement:
    """One seed, on one device or with its update's independent parts on two; or many seeds, shared out.

    With many seeds every array has a leading axis of `slots`, which is padded to divide evenly.
    """

    devices: tuple[Any, ...]
    slots: int | None = None

    @classmethod
    def choose(cls, devices: list[Any], n_seeds: int, split_update: bool) -> "Placement":
        if n_seeds == 1:
            return cls(tuple(devices[: 2 if split_update and devices[0].platform == "cpu" else 1]))
        per_device = math.ceil(n_seeds / len(devices))
        used = math.ceil(n_seeds / per_device)
        return cls(tuple(devices[:used]), used * per_device)

    def gather(self, trees: list[Tree]) -> Tree:
        """One tree in host memory from one for each seed."""
        if self.slots is None:
            return trees[0]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *trees, *trees[:1] * (self.slots - len(trees)))

    def put(self, tree: Tree) -> Tree:
        """A gathered tree, on the devices."""
        if len(self.devices) == 1:
            return jax.device_put(tree, self.devices[0], may_alias=False)
        return jax.device_put(tree, NamedSharding(self._mesh, self._spec), may_alias=False)

    def view(self, tree: Tree, index: int) -> Tree:
        """One seed's arrays, not copied on a CPU. While a view lives, its buffer cannot be reused in place."""

        def of(array: Any) -> np.ndarray:
            if self.slots is None:
                return np.asarray(array.addressable_data(0))
            shard, row = divmod(index, self.slots // len(self.devices))
            return np.asarray(array.addressable_data(shard))[row, ...]

        return jax.tree.map(of, tree)

    def compile(self, function: Callable[[Tree, Tree, Tree], Tree]) -> Callable[[Tree, Tree, Tree], Tree]:
        """`function(state, own, shared)`, written for one seed, as a program that reuses `state` in place.

        `state`, `own` and the results are gathered over seeds; `shared` is the same for all.
        """
        if self.slots is not None:
            function = jax.vmap(function, in_axes=(0, 0, None))
        elif len(self.devices) == 2:
            function = functools.partial(_with_two_cores, function)
        is_cpu = self.devices[0].platform == "cpu"
        if len(self.devices) == 1:
            return jax.jit(function, donate_argnums=0, compiler_options=CPU_OPTIONS if is_cpu else None)
        specs = self._spec, self._spec, PartitionSpec()
        spread = jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=self._spec, check_vma=False)
        return jax.jit(spread, donate_argnums=0, compiler_options=SPREAD_OPTIONS if is_cpu else None)

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def _spec(self) -> PartitionSpec:
        return PartitionSpec() if self.slots is None else PartitionSpec(AXIS)


def _with_two_cores(function: Callable[..., Tree], *arguments: Tree) -> Tree:
    token = concurrency.scheduler.set(_one_on_each_core)
    try:
        return function(*arguments)
    finally:
        concurrency.scheduler.reset(token)


def _one_on_each_core(first: concurrency.Work, second: concurrency.Work) -> tuple[Tree, Tree]:
    """Both cores run the same program on the same data, except here: each does one part, and they swap.

    The results cross as one vector of 32-bit words, because each exchange makes the cores wait for each other.
    """
    works = jax.jit(first), jax.jit(second)
    shapes = tuple(work.eval_shape() for work in works)
    leaves, structure = jax.tree.flatten(shapes)
    sizes = [sum(leaf.size for leaf in jax.tree.leaves(shape)) for shape in shapes]

    def packed(work: concurrency.Work) -> Any:
        words = jnp.concatenate([_as_words(leaf).ravel() for leaf in jax.tree.leaves(work())])
        return jnp.pad(words, (0, max(sizes) - words.size))

    own = jax.lax.switch(jax.lax.axis_index(AXIS), [functools.partial(packed, work) for work in works])
    both = jax.lax.all_gather(own, AXIS)
    pieces = jnp.split(jnp.concatenate([both[0, : sizes[0]], both[1, : sizes[1]]]), np.cumsum([x.size for x in leaves]))
    return jax.tree.unflatten(
        structure, [_from_words(piece, leaf) for piece, leaf in zip(pieces, leaves, strict=False)]
    )


def _carrier(dtype: Any) -> Any:
    return jnp.float32 if jnp.issubdtype(dtype, jnp.floating) else jnp.int32


def _as_words(array: Any) -> Any:
    return jax.lax.bitcast_convert_type(array.astype(_carrier(array.dtype)), jnp.float32)


def _from_words(words: Any, like: Any) -> Any:
    return jax.lax.bitcast_convert_type(words, _carrier(like.dtype)).astype(like.dtype).reshape(like.shape)
