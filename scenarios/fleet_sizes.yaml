# A sweep: does mobility matter, or only the rate of dropout? Sync, async and the matched control, by fleet size.
base: metro
train:
  max_images: 56              # 30 rounds of 3 jobs: a budget of 5,040 images, whatever the fleet's size
data:
  camera: {test_frames: 200}
federation:
  clients_per_round: 3
  deadline_s: 20
evaluation:
  every_s: 450
sweep:
  variants:
    sync: {}
    async: {federation.mode: async}
    matched: {control: matched}
  grid:
    fleet.size: [25, 100, 400]
    seed: [0, 1, 2]
