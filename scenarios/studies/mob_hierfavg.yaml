# Does mobility help hierarchical FedAvg? Chen et al. (arXiv 2401.09656), at a small scale, on CIFAR-10.
# fedcav-sim sweep studies/mob_hierfavg data.source=PATH
traffic:
  source: ring
  ring_length_m: 4000         # 1 km for each edge server
  speed_mps: 30
fleet:
  size: 32
  devices: agx_orin
network:
  rsu: off
  cell: {preset: nr, sites: {poi_type: quarter}, hysteresis_db: 0}     # the four edge servers
  line_of_sight: always       # so that the nearest one serves each vehicle
  shadowing: false
data:
  source: ???
  classes:
    keep: [airplane, automobile, bird, cat, deer, dog, frog, horse]
  partition: {name: place, follows: start, areas: sites, classes_per_area: 2}
model: {name: cnn, norm: group}
train:
  batch: 8
  max_images: 24              # three steps in each edge round
  optimizer: sgd
  lr0: 0.05
  momentum: 0
  translate: 0
  fliplr: 0
federation:
  mode: {name: hierarchical, edge_rounds: 10, upload_to: current}
  period_s: 5                 # of an edge round
  deadline_s: null
  rounds: 8
sweep:
  grid:
    traffic.speed_mps: [0, 1, 30]
    seed: [0, 1, 2]
  source: Chen et al. (arXiv 2401.09656)
  published_effect: {key: traffic.speed_mps, finding: mobility adds up to 15.1 %}
