# A Flower app that classifies driver actions, on 20 vehicles downtown. A sweep compares it with centralised training.
duration_s: 600
fleet:
  size: 20
train:
  batch: 16                   # as the app does; it sets only the time charged
federation:
  mode:
    name: flower
    server_app: driver_actions.py:server
    client_app: driver_actions.py:client
    run_config: {clips: 1280, rounds: 12, lr: 0.1, min-nodes: 8, timeout-s: 30}
    forward_flops: 5.0e+9     # assumed, for such a network on 256 x 128 pictures
sweep:
  variants:
    mobile: {}
    ideal: {network.preset: ideal}
    centralised:              # one node holds every clip, so a round is an epoch
      network.preset: ideal
      fleet.size: 1
      fleet.devices: a100
      federation.mode.run_config.min-nodes: 1
