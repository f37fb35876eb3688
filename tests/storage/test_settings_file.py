import json

import pytest

from plaudit.core.errors import FileError, PlauditError, UsageError
from plaudit.storage.settings_file import read_settings_file

ZOO = """
atari:
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  policy: 'CnnPolicy'
  frame_stack: 3

Walker-v1: &walkers
  policy: 'MlpPolicy'
  n_timesteps: !!float 3e6
  normalize: "{'norm_obs': True, 'norm_reward': False}"
  learning_rate: lin_3e-4
  ent_coef: .0
  policy_kwargs: "dict(log_std_init=-2,
                       ortho_init=False,
                       activation_fn=nn.ReLU,
                       net_arch=dict(pi=[32, 16], vf=[48])
                       )"

Runner-v1: &runners
  <<: *walkers
  learning_rate: 5e-5

Sprinter-v1:
  <<: *runners
  normalize: true

Shaky-v0:
  use_sde: True
  sde_sample_freq: 4
  env_wrapper: some.Wrapper
  callback: [some.Callback]
  train_freq: [1, "episode"]
  normalize: "dict(clip_obs=5)"
  policy_kwargs: "dict(activation_fn=nn.Mish, net_arch=[8, dict(pi=[4], vf=[4])], full_std=False)"
"""
WALKER = {
    "steps": 3e6,
    "normalize_observations": True,
    "normalize_rewards": False,
    "learning_rate": "lin_3e-4",
    "ent_coef": 0,
    "log_std_init": -2,
    "ortho_init": False,
    "activation": "relu",
    "net_arch": [32, 16],
    "critic_net_arch": [48],
}
RAW = {"normalize_observations": False, "normalize_rewards": False}


@pytest.fixture
def read(tmp_path):
    def read(text, env_id=None, name="settings.yml"):
        (tmp_path / name).write_bytes(text.encode())
        return read_settings_file(tmp_path / name, env_id)

    return read


def test_a_runs_config(read):
    run = {"steps": 100, "env_kwargs": {"Gravity": 3}}
    config = {
        "format_version": 1,
        "algorithm": "ppo",
        "env": None,
        "seeds": [0],
        "run": run,
        "settings": {"tau": 1},
    }
    assert read(json.dumps(config), name="config.json") == {"algorithm": "ppo", "env": None, "tau": 1, **run}
    with pytest.raises(FileError, match="newer"):
        read(json.dumps(config | {"format_version": 2}), name="config.json")
    with pytest.raises(FileError, match="damaged"):
        read(json.dumps(config | {"run": 3}), name="config.json")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.YAML", "Algorithm: ppo\n\nLearning-Rate: 1e-3  # note\nsteps: 100k\nenv_kwargs:\n  Max-G: 2\n"),
        (
            "a.json",
            '{"algorithm": "ppo",\n"learning rate": 1e-3, "STEPS": "100k", "env-kwargs": {"Max-G": 2}}',
        ),
        ("a.toml", 'algorithm = "ppo"\nlearning-rate = 1e-3\nsteps = "100k"\n\n[env_kwargs]\nMax-G = 2'),
    ],
)
def test_typed_files(read, name, text):
    expected = {"algorithm": "ppo", "learning_rate": 0.001, "steps": "100k", "env_kwargs": {"Max-G": 2}}
    assert read(text, name=name) == expected
    assert read("\ufeff" + text.replace("\n", "\r\n"), name=name) == expected


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("010", 10),
        ("08", 8),
        ("1_000", 1000),
        ("1E5", 1e5),
        ("-.5", -0.5),
        ("1:30", "1:30"),
        ("64,64", "64,64"),
        ("2026-01-02", "2026-01-02"),
        ("'010'", "010"),
        ("no", False),
        ("none", "none"),
        ("null", None),
    ],
)
def test_yaml_values_are_what_a_person_meant(read, text, value):
    assert repr(read(f"env_kwargs: {{}}\nno: {text}")["no"]) == repr(value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "n_steps: 1\nn_steps: 2"),
        ("a.yml", "n_steps: 1\nN-Steps: 2"),
        ("a.yml", "steps: 1\nn_timesteps: 2"),
        ("a.json", '{"n_steps": 1, "n_steps": 2}'),
        ("a.toml", "n_steps = 1\nn_steps = 2"),
    ],
)
def test_a_repeated_key_is_named(read, name, text):
    with pytest.raises(PlauditError, match=f"{name}.*steps"):
        read(text, name=name)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yml", "gamma: [", "not valid"),
        ("a.yml", "gamma: !!python/object/apply:os.getcwd []", "not valid"),
        ("a.yml", "gamma: !!float high", "not valid"),
        ("a.yml", "gamma = 0.9", "gamma: 0.98"),
        ("a.toml", "", "no names"),
        ("a.yml", "env_kwargs:\n\tg: 1", "line 2"),
        ("a.json", "{gamma: 1}", "not valid JSON"),
        ("a.toml", "gamma = high", "not valid TOML.*gamma = high"),
        ("a.ini", "gamma = 1", ".toml"),
    ],
)
def test_unreadable_files_are_named(read, name, text, message):
    with pytest.raises(PlauditError, match=f"{name}.*{message}"):
        read(text, name=name)


def test_a_missing_file(tmp_path):
    with pytest.raises(FileError, match=r"absent\.yml does not exist"):
        read_settings_file(tmp_path / "absent.yml", None)


def test_zoo_entries_with_anchors(read):
    assert read(ZOO, "Walker-v1") == WALKER
    assert read(ZOO, "my_module:Sprinter-v1") == WALKER | {"learning_rate": 5e-5, "normalize_rewards": True}


def test_zoo_entries_to_fall_back_on(read):
    for env_id in ("ALE/Pong-v5", "PongNoFrameskip-v4"):
        assert read(ZOO, env_id) == RAW | {"frame_stack": 3}
    assert read(ZOO + "default:\n  gamma: 0.5", "Other-v0") == RAW | {"gamma": 0.5}
    with pytest.raises(UsageError, match=r"settings\.yml.*none for Walker-v2\. Did you mean 'Walker-v1'"):
        read(ZOO, "Walker-v2")
    with pytest.raises(UsageError, match="no id"):
        read(ZOO, None)
    with pytest.raises(UsageError, match="env_wrapper"):
        read(ZOO.replace("atari:", "Maze-v0:"), "Maze-v0")


def test_every_key_that_cannot_be_honoured_is_named_at_once(read):
    with pytest.raises(UsageError, match=r"Remove.*noise_correlation") as error:
        read(ZOO, "Shaky-v0")
    keys = "use_sde sde_sample_freq env_wrapper callback train_freq clip_obs activation_fn net_arch full_std"
    assert [key for key in keys.split() if key not in str(error.value)] == []


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("ent_coef: auto_0.1", {"ent_coef": "auto", "ent_coef_init": "0.1"}),
        ("gradient_steps: -1", {"gradient_steps": -1}),
        ("train_freq: [4, step]", {"train_freq": 4}),
        ("use_rms_prop: False", {"optimizer": "adam"}),
        ("use_sde: False", {}),
        ("noise_type: ornstein-uhlenbeck", {"action_noise": "ou"}),
        ("noise_correlation: 0.5", {"noise_correlation": 0.5}),
        ("policy: mlplstmpolicy", {"recurrent": "lstm"}),
        ("normalize: dict(norm_obs=False)", {"normalize_observations": False, "normalize_rewards": True}),
        ("env_kwargs: dict(g=3)", {"env_kwargs": {"g": 3}}),
        ("policy_kwargs: dict(lstm_hidden_size=8)", {"memory_size": 8}),
        ("policy_kwargs: dict(activation_fn=th.nn.ELU)", {"activation": "elu"}),
        ("policy_kwargs: {net_arch: [4, 3]}", {"net_arch": [4, 3], "critic_net_arch": [4, 3]}),
        ("policy_kwargs: dict(net_arch=[dict(pi=[], qf=[3])])", {"net_arch": [], "critic_net_arch": [3]}),
    ],
)
def test_zoo_lines_in_an_entry_or_alone(read, line, settings):
    assert read(f"Maze-v0:\n  {line}", "Maze-v0") == RAW | settings
    assert read(line) == settings


@pytest.mark.parametrize("code", ["dict(net_arch=open({!r}, 'w'))", "open({!r}, 'w').name", "dict(**{!r})", "dict("])
def test_code_is_never_run(read, tmp_path, code):
    with pytest.raises(UsageError, match="policy_kwargs is not plain data"):
        read("policy_kwargs: " + json.dumps(code.format(str(tmp_path / "ran"))))
    assert not (tmp_path / "ran").exists()
