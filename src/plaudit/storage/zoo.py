"""Translates RL Baselines3 Zoo's hyperparameters into plaudit's settings.

Most names are the same, and pass through. The Zoo hands some values to `eval`; here they are only parsed.
"""

import ast
from typing import Any

from plaudit.core.errors import UsageError, suggest

Settings = dict[str, Any]

ATARI_WRAPPER = "stable_baselines3.common.atari_wrappers.AtariWrapper"

# The keys of a flat file whose values can be mappings. Any other mapping is an environment's entry.
MAPPING_KEYS = {"env_kwargs", "policy_kwargs", "normalize"}

RENAMED = {
    "n_timesteps": "steps",
    "n_critic_updates": "n_epochs",
    "normalize.norm_obs": "normalize_observations",
    "normalize.norm_reward": "normalize_rewards",
    "policy_kwargs.log_std_init": "log_std_init",
    "policy_kwargs.ortho_init": "ortho_init",
    "policy_kwargs.n_critics": "n_critics",
    "policy_kwargs.lstm_hidden_size": "memory_size",
}

# Keys that plaudit can honour for some values only, each with the settings that it stands for.
# No settings means that plaudit does so anyway; no values, that it has nothing like the key.
CHOICES: dict[str, list[tuple[Any, Settings]]] = {
    "policy": [
        *((f"{kind}Policy", {}) for kind in ("Mlp", "Cnn", "MultiInput")),
        *((f"{kind}LstmPolicy", {"recurrent": "lstm"}) for kind in ("Mlp", "Cnn", "MultiInput")),
    ],
    "use_rms_prop": [(True, {"optimizer": "rmsprop"}), (False, {"optimizer": "adam"})],
    "noise_type": [("normal", {"action_noise": "gaussian"}), ("ornstein-uhlenbeck", {"action_noise": "ou"})],
    "policy_kwargs.activation_fn": [(name, {"activation": name.lower()}) for name in ("Tanh", "ReLU", "ELU")],
    "policy_kwargs.optimizer_class": [
        ("Adam", {"optimizer": "adam"}),
        ("RMSprop", {"optimizer": "rmsprop"}),
        ("RMSpropTFLike", {"optimizer": "rmsprop"}),
    ],
    "policy_kwargs.optimizer_kwargs": [({"eps": 1e-5}, {})],
    "policy_kwargs.enable_critic_lstm": [(True, {})],
    "policy_kwargs.n_lstm_layers": [(1, {})],
    "policy_kwargs.use_sde": [(False, {})],
    "use_sde": [(False, {})],
    "use_sde_at_warmup": [(False, {})],
    "sde_sample_freq": [(-1, {})],
    "clip_range_vf": [(None, {})],
    "sub_sampling_factor": [(1, {})],
    "target_update_interval": [(1, {})],
    "optimize_memory_usage": [(False, {})],
    "env_wrapper": [(None, {})],
    "vec_env_wrapper": [(None, {})],
    "callback": [(None, {})],
    "monitor_kwargs": [],
    "replay_buffer_class": [],
    "replay_buffer_kwargs": [],
    "noise_std_final": [],
}


def is_keyed_by_environment(document: dict[str, Any]) -> bool:
    """Whether a file is one of the Zoo's, with an entry for each environment."""
    entries = {key.lower().replace("-", "_") for key in document} - MAPPING_KEYS
    return bool(entries) and all(isinstance(value, dict) for value in document.values())


def find_entry(document: dict[str, Settings], env_id: str | None) -> Settings:
    """The entry that the Zoo would choose."""
    name = _bare_id(env_id)
    for key in (name, "atari" if _is_atari(env_id) else None, "default"):
        if key in document:
            return document[key]
    problem = f"none for {name}. {suggest(name, document)}" if name else "this environment has no id."
    raise UsageError(
        f"it has an entry for each environment, as RL Zoo's files do, and {problem} "
        "To use an entry whatever the environment, make its lines a file of their own, with no heading."
    )


def translate(entry: Settings, env_id: str | None, whole_entry: bool) -> Settings:
    """plaudit's settings for an entry, or for typed settings, which may have lines copied from one."""
    settings: Settings = {}
    refused: Settings = {}
    for key, value in _flatten(entry).items():
        translated = _translate_one(key, value, env_id)
        if translated is None:
            refused[key] = value
            continue
        for name, setting in translated.items():
            if name in settings and settings[name] != setting:
                raise UsageError(f"{name!r} is given twice, once as {key!r}. Keep one.")
            settings[name] = setting
    if refused:
        raise _cannot_honour(refused)
    unless_given = {"normalize_observations": False, "normalize_rewards": False} if whole_entry else {}
    return unless_given | settings


def _flatten(entry: Settings) -> Settings:
    """Bring what `policy_kwargs` and `normalize` hold to the top, as `policy_kwargs.net_arch` and so on."""
    flat: Settings = {}
    for key, value in entry.items():
        if key in MAPPING_KEYS and isinstance(value, str):
            value = _read_expression(key, value)
        if key == "normalize" and isinstance(value, bool):
            value = {"norm_obs": value, "norm_reward": value}
        if key == "normalize" and isinstance(value, dict):
            value = {"norm_obs": True, "norm_reward": True} | value
        if key in ("normalize", "policy_kwargs"):
            if not isinstance(value, dict):
                raise UsageError(f"{key} cannot be {value!r}. Write it as dict(name=value), or remove it.")
            flat |= {f"{key}.{name}": inner for name, inner in value.items()}
        else:
            flat[key] = value
    return flat


def _translate_one(key: str, value: Any, env_id: str | None) -> Settings | None:
    """The settings that a key stands for, or None if plaudit cannot honour it."""
    match key, value:
        case "env_wrapper", _ if _is_atari(env_id) and value in (ATARI_WRAPPER, [ATARI_WRAPPER]):
            return {}
        case "ent_coef", str() if value.startswith("auto_"):
            return {"ent_coef": "auto", "ent_coef_init": value.removeprefix("auto_")}
        case "train_freq", [count, unit]:
            return {"train_freq": count} if unit == "step" else None
        case "policy_kwargs.net_arch", _:
            return _translate_layers(value)
    if key in CHOICES:
        return next((settings for choice, settings in CHOICES[key] if _folded(choice) == _folded(value)), None)
    if key in RENAMED:
        return {RENAMED[key]: value}
    return None if key.startswith(("policy_kwargs.", "normalize.")) else {key: value}


def _translate_layers(layers: Any) -> Settings | None:
    match layers:
        case [dict() as apart]:  # Stable-Baselines3 1.x wrapped the dictionary in a list
            return _translate_layers(apart)
        case {"pi": actor, "vf": critic} | {"pi": actor, "qf": critic} if len(layers) == 2:
            return {"net_arch": actor, "critic_net_arch": critic}
        case list() if all(isinstance(width, int) for width in layers):
            return {"net_arch": layers, "critic_net_arch": layers}
    return None


def _read_expression(key: str, text: str) -> Any:
    try:
        return _literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        raise UsageError(
            f"{key} is not plain data, and plaudit never runs code from a file: {text!r}. "
            "Use only dict(...), lists, numbers, text and names such as nn.ReLU."
        ) from None


def _literal(node: ast.expr) -> Any:
    """`ast.literal_eval`, which also takes `dict(a=1)`, and gives "ReLU" for `nn.ReLU`."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[]) if all(keyword.arg for keyword in node.keywords):
            return {keyword.arg: _literal(keyword.value) for keyword in node.keywords}
        case ast.Dict(keys=keys, values=values) if all(isinstance(key, ast.Constant) for key in keys):
            return {_literal(key): _literal(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_literal(item) for item in items]
        case ast.Name(id=name) | ast.Attribute(value=ast.Name() | ast.Attribute(), attr=name):
            return name
    return ast.literal_eval(node)


def _cannot_honour(refused: Settings) -> UsageError:
    listed = ", ".join(f"{key}={value!r}" for key, value in refused.items())
    message = f"plaudit cannot honour {listed}. Remove these keys to go on without them."
    if "use_sde" in refused:
        message += " In place of use_sde, set noise_correlation, which also makes exploration smooth."
    if "env_wrapper" in refused:
        message += " In place of env_wrapper, train on a function that makes the wrapped environment."
    return UsageError(message)


def _folded(value: Any) -> Any:
    return value.casefold() if isinstance(value, str) else value


def _bare_id(env_id: str | None) -> str:
    """An id without its `module:` or `envpool:`."""
    return (env_id or "").rpartition(":")[2]


def _is_atari(env_id: str | None) -> bool:
    return _bare_id(env_id).startswith("ALE/") or "NoFrameskip-" in _bare_id(env_id)
