"""From a simulator of your own to a trained policy, with its units and its spaces left as they are."""

import gymnasium
import numpy as np
from gymnasium import spaces

import plaudit


class Boiler(gymnasium.Env):
    """Hold a boiler at 100 kPa, with a valve from 0 to 512 and a burner that must rest when it is hot."""

    observation_space = spaces.Dict(pressure=spaces.Box(50_000, 150_000, ()), heat=spaces.Discrete(4))
    action_space = spaces.Dict(valve=spaces.Box(0, 512, (1,)), burner=spaces.Discrete(2))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.pressure, self.heat = self.np_random.uniform(90_000, 110_000), 0
        return self.observe(), {}

    def step(self, action):
        self.heat = self.heat + 1 if action["burner"] else 0
        change = 3_000 * action["burner"] - 8 * action["valve"][0]
        self.pressure = np.clip(self.pressure + change, 50_000, 150_000)
        return self.observe(), -abs(self.pressure - 100_000) / 1_000, False, False, {}

    def observe(self):
        return {"pressure": np.array(self.pressure, np.float32), "heat": self.heat}

    def action_masks(self):
        return [True, self.heat < 3]


gymnasium.register("Boiler-v0", Boiler, max_episode_steps=25)

if __name__ == "__main__":
    print(plaudit.check("Boiler-v0"))
    run = plaudit.train("ppo", "Boiler-v0", steps=60_000)
    print(run.policy.predict({"pressure": 104_000, "heat": 3}, action_masks=[True, False])[0])
    print(run.evaluation)
