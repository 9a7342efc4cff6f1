# A sweep: does mobility matter beyond its rate of dropout? The foggy harbour has no radio, and vehicles keep to their districts.
base: adapt
traffic:
  seed: 0                     # one traffic for each roaming; `seed` draws the fleet from it
  demand: {roaming: 0.25}
fleet:
  size: 160                   # so that every seed has many vehicles from each district
network:
  dead_zones:                 # in place of adapt's corridors
    - area: harbour
data:
  camera: {test_frames: 2400}
train:                        # many small jobs, so that no few vehicles decide the normalisation statistics
  min_images: 24
  max_images: 24
federation:
  clients_per_round: 8
  deadline_s: 30
  candidates: driving         # so the control asks the same kind of vehicle, and only the losses move
evaluation:
  every_s: 900
  smoothing: 0.3              # for the same reason
sweep:
  grid:
    control: [matched, none]
    traffic.demand.roaming: [0, 0.25, 1]
    seed: [10, 11, 12, 13, 14, 15, 16, 17, 18, 19]
  metrics:
    - map50.district.harbour
    - map50.district.gardens
    - map50.district.old_town
    - map50.district.centre
    - map50
    - map50_worst_group
    - image_share.harbour
    - lost_share
