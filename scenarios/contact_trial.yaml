# A sweep: the simulated time that `contact` and its baselines need to reach 90 % of sync FedAvg's final mAP50.
# Each method got two settings on seed 9 (`--form tuning`), and keeps the better. Seeds 0 to 2 were not tuned on.
base: urban_rush
duration_s: 600
zones: []                     # a clear day, so that a run which stops early is scored on what it could have seen
data:
  camera: {test_frames: 100}
train:
  max_images: 64
  imgsz: 128
federation:
  period_s: 0                 # every method goes as fast as its links allow
evaluation:
  every_s: 30
sweep:
  variants:
    fedavg: {}
    fedasync: {federation.mode: async}
    fedbuff: {federation.mode: {name: buffered, size: 2}}
    contact: {federation.algorithm: contact}
  grid:
    seed: [0, 1, 2]
