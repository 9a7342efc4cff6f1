# A sweep: the server has labelled frames of a clear day, and the vehicles unlabelled ones of rain, snow and fog.
base: urban_rush
format_version: 1             # the defaults with which its table in the manual was measured
duration_s: 600
zones:
  - {weather: rain}
  - {weather: snow, area: gardens}
  - {weather: fog, area: harbour}
data:
  server: {frames: 256, where: {weather: clear, light: day}}
  camera: {test_frames: 200}
train:
  max_images: 64
semi:
  warmup_epochs: 12
  server_images: 64
federation:
  clients_per_round: 3
  deadline_s: 40
  period_s: 40
evaluation:
  every_s: 200
sweep:
  variants:
    server_only: {semi.preset: server_only}
    fedsto: {semi.preset: fedsto, semi.sure_from: 0.3}   # tuned on seed 9; at 0.6 it labels a tenth of the objects
    all_labels: {semi.preset: all_labels}
  grid:
    seed: [0, 1, 2]
