"""Judges whether an environment would do the same in another process.

It would not if it shares anything that can change with the user's script: a list that it appends to, a
counter, a dictionary of settings. So we follow every name that the user's own code mentions, and accept
only constants at the ends. A wrong "no" costs speed alone, and `n_workers` overrules it.
"""

import dis
import enum
import functools
import inspect
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import PurePath
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

CONSTANTS = (type(None), int, float, complex, str, bytes, range, enum.Enum, PurePath, np.generic, np.dtype)
LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
CLASS_MACHINERY = {"metadata", "_abc_impl", "_is_protocol"}


class _Changeable(Exception):
    """The walk met something that can change."""


def constants_of(*roots: Any) -> frozenset[str] | None:
    """Every constant that these functions and classes depend on, or None if they depend on more.

    Another process finds other constants if the script has changed a module's since importing it.
    """
    walk = _Walk()
    try:
        walk.visit("", roots)
    except _Changeable:
        return None
    # Such as `Simulator.resets += 1`.
    return None if walk.shared_attributes & walk.assigned_attributes else frozenset(walk.constants)


class _Walk:
    def __init__(self) -> None:
        self.constants: set[str] = set()
        self.shared_attributes: set[str] = set()  # the names of data in the user's classes and modules
        self.assigned_attributes: set[str] = set()
        self._seen: set[Any] = set()

    def visit(self, name: str, value: Any) -> None:
        if isinstance(value, (*CONSTANTS, gymnasium.Space)):
            self.constants.add(f"{name}={value!r}")
        elif isinstance(value, tuple | frozenset):
            for item in value:
                self.visit(name, item)
        elif isinstance(value, functools.partial):
            self.visit(name, (value.func, value.args, tuple(value.keywords.items())))
        elif isinstance(value, EnvSpec):
            self.visit(name, value.entry_point)  # its kwargs are copied for each environment anyway
        elif isinstance(value, staticmethod | classmethod):
            self.visit(name, value.__func__)
        elif isinstance(value, property):
            self.visit(name, (value.fget, value.fset))
        elif isinstance(value, type):
            self._once(self._visit_class, value)
        elif isinstance(value, FunctionType):
            self._once(self._visit_function, value)
        elif not (isinstance(value, ModuleType) or _is_library_routine(value)):
            raise _Changeable

    def _once(self, visit: Callable[[Any], None], value: Any) -> None:
        if value not in self._seen:
            self._seen.add(value)
            visit(value)

    def _visit_class(self, cls: type) -> None:
        if _is_library(cls.__module__):
            return
        self.visit("", cls.__bases__)
        for name, value in vars(cls).items():
            is_machinery = name in CLASS_MACHINERY or (name.startswith("__") and not inspect.isfunction(value))
            if not (is_machinery or inspect.ismemberdescriptor(value)):
                self._visit_attribute(name, value)

    def _visit_attribute(self, name: str, value: Any) -> None:
        if isinstance(value, CONSTANTS):
            self.shared_attributes.add(name)
        self.visit(name, value)

    def _visit_function(self, function: FunctionType) -> None:
        code = function.__code__
        if _is_library(function.__globals__.get("__name__")):
            self.visit("", getattr(function, "__wrapped__", None))
            return
        self.constants.add(f"{code.co_qualname}:{code.co_firstlineno}")
        reached = dict(function.__kwdefaults__ or {}) | {"defaults": function.__defaults__}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                reached[name] = cell.cell_contents
            except ValueError:  # it has no value yet, so it will change
                raise _Changeable from None
        mentioned = set()
        for previous, instruction in pairwise(_instructions(code)):
            operation, name = instruction.opname, instruction.argval
            if operation == "STORE_GLOBAL" or (operation == "STORE_DEREF" and name in code.co_freevars):
                raise _Changeable
            if operation == "STORE_ATTR" and not _loads_self(previous):
                self.assigned_attributes.add(name)
            if operation == "LOAD_GLOBAL" and name in function.__globals__:
                reached[name] = function.__globals__[name]
            if operation == "IMPORT_NAME" and name in sys.modules:
                reached[name] = sys.modules[name]
            if instruction.opcode in dis.hasname:
                mentioned.add(name)
        for name, value in reached.items():
            self.visit(name, value)
            self._visit_module(value, frozenset(mentioned))

    def _visit_module(self, module: Any, mentioned: frozenset[str]) -> None:
        if isinstance(module, ModuleType) and not _is_library(module.__name__):
            for name in mentioned & vars(module).keys():
                self._visit_attribute(name, vars(module)[name])
                self._visit_module(vars(module)[name], mentioned - {name})


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _loads_self(instruction: dis.Instruction) -> bool:
    names = instruction.argval if isinstance(instruction.argval, tuple) else (instruction.argval,)
    return names[-1:] == ("self",)  # one instruction can load two names


def _is_library_routine(value: Any) -> bool:
    """A compiled function, such as `math.sin`, but not a method bound to an object, such as `log.append`."""
    if isinstance(value, BuiltinFunctionType):
        return isinstance(value.__self__, ModuleType | None)
    return isinstance(value, np.ufunc | type(np.concatenate))


def _is_library(module_name: str | None) -> bool:
    package = (module_name or "").partition(".")[0]
    if package in sys.stdlib_module_names or package == "plaudit":
        return True
    path = getattr(sys.modules.get(module_name or ""), "__file__", None) or ""
    return path.startswith(LIBRARY_FOLDERS)
