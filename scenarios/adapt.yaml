# The reference experiment: a detector that knows only clear daylight adapts to a city with rain, snow, fog and night.
duration_s: 900
traffic:
  source: ../maps/downtown/downtown.sumocfg
fleet:
  size: 40
zones:
  - {area: centre, weather: rain, light: night}
  - {area: gardens, weather: snow, light: dusk}
  - {area: harbour, weather: fog, light: dusk}
  - {area: old_town, light: night}
network:
  dead_zones:                 # two corridors with no radio, which cross between the districts
    - area: [[340, -50], [490, -50], [490, 700], [340, 700]]
    - area: [[-50, 280], [880, 280], [880, 360], [-50, 360]]
  give_up_s: 5
data:
  camera: {test_frames: 1200}
model:
  name: yolov8p               # trains in place of train.charged_model
  pretrain: {frames: 2400, epochs: 8, where: {light: day, weather: clear}}
train:
  charged_model: yolov8n
  charged_imgsz: 640
  lr0: 0.005
  min_images: 64
  max_images: 64
federation:
  clients_per_round: 3
  deadline_s: 21
  period_s: 20
evaluation:
  every_s: 225
