# A sweep: does mobility matter, or only the rate of dropout? Sync, async and the matched control, by fleet size.
base: metro
network:
  cell: lte                   # under 5G hardly an attempt is lost
train:
  max_images: 56              # 30 rounds of 3 jobs: a budget of 5,040 images, whatever the fleet's size
data:
  camera: {test_frames: 200}
federation:
  clients_per_round: 3
  deadline_s: 15
evaluation:
  every_s: 600
sweep:
  variants:
    sync: {}
    async: {federation.mode: async}
    matched: {control: matched}
  grid:
    fleet.size: [25, 400]
    seed: [0, 1, 2]
