"""Which devices a run uses, and how its programs are spread over them."""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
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
LEAST_ENVS_A_DEVICE, LEAST_ROWS_A_DEVICE = 32, 512  # with fewer, summing the gradients costs more than it saves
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
    """Many seeds, shared out; or one seed, in one of three ways.

    It is on one device; or its update's independent parts are on two; or, with `is_sharded`, its environments and
    batches are shared out, and JAX's partitioner sums the gradients.

    With many seeds every array has a leading axis of `slots`, which is padded to divide evenly.
    """

    devices: tuple[Any, ...]
    slots: int | None = None
    is_sharded: bool = False

    @classmethod
    def choose(cls, devices: list[Any], n_seeds: int, split_update: bool) -> "Placement":
        if n_seeds == 1:
            return cls(tuple(devices[: 2 if split_update and devices[0].platform == "cpu" else 1]))
        per_device = math.ceil(n_seeds / len(devices))
        used = math.ceil(n_seeds / per_device)
        return cls(tuple(devices[:used]), used * per_device)

    def sharded(self, n_envs: int, batch_size: int) -> "Placement":
        """One seed on as many devices as would each have enough to do, or this placement if that is only one."""
        devices = jax.local_devices(backend=self.devices[0].platform)
        least_rows = LEAST_ROWS_A_DEVICE * (4 if len(self.devices) == 2 else 1)  # a split update is harder to beat
        most = min(len(devices), n_envs // LEAST_ENVS_A_DEVICE, batch_size // least_rows)
        count = max((count for count in range(2, most + 1) if n_envs % count == 0), default=1)
        return self if count == 1 else Placement(tuple(devices[:count]), is_sharded=True)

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
        is_spread, is_cpu = len(self.devices) > 1, self.devices[0].platform == "cpu"
        options = (SPREAD_OPTIONS if is_spread else CPU_OPTIONS) if is_cpu else None
        jit = functools.partial(jax.jit, donate_argnums=0, compiler_options=options)
        if self.is_sharded:
            whole = NamedSharding(self._mesh, PartitionSpec())
            return jit(_while_set(concurrency.dealer, self._deal, function), out_shardings=whole)
        if self.slots is not None:
            function = jax.vmap(function, in_axes=(0, 0, None))
        elif is_spread:
            function = _while_set(concurrency.scheduler, _one_on_each_core, function)
        if is_spread:
            specs = self._spec, self._spec, PartitionSpec()
            function = jax.shard_map(function, mesh=self._mesh, in_specs=specs, out_specs=self._spec, check_vma=False)
        return jit(function)

    def _deal(self, tree: Tree, axis: int | None) -> Tree:
        spec = PartitionSpec() if axis is None else PartitionSpec(*[None] * axis, AXIS)
        return jax.lax.with_sharding_constraint(tree, NamedSharding(self._mesh, spec))

    @property
    def _mesh(self) -> Mesh:
        return Mesh(np.array(self.devices), (AXIS,))

    @property
    def _spec(self) -> PartitionSpec:
        return PartitionSpec() if self.slots is None else PartitionSpec(AXIS)


def _while_set(variable: ContextVar[Any], value: Any, function: Callable[..., Tree]) -> Callable[..., Tree]:
    def traced(*arguments: Tree) -> Tree:
        token = variable.set(value)
        try:
            return function(*arguments)
        finally:
            variable.reset(token)

    return traced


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
