# Trial 1. On 2 fresh seeds the tuned settings return 12.5 and the untuned 10.5: a difference of +2
# (95% interval -23.41 to +27.41). That could be luck, so it is not shown that tuning helped. More
# check_seeds may tell.
algorithm: a2c
env: CartPole-v1
steps: 400
preset: false
n_envs: 2
n_steps: 4
net_arch: []
gamma: 0.9116
gae_lambda: 1.0
