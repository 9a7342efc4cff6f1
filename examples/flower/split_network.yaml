# Vertical learning: three parties on the road each hold one view of the same journeys, and every step needs them all.
duration_s: 600
fleet:
  size: 3
network:
  when_parked: true           # otherwise all would wait for each party's next trip
train:
  batch: 64                   # as the app does; it sets only the time charged
federation:
  mode:
    name: flower
    server_app: split_network.py:server
    client_app: split_network.py:client
    run_config: {parties: 3, steps: 100, batch: 64, lr: 0.3, timeout-s: 10}
    forward_flops: 1024       # a party's layer: 2 x 8 x 64
