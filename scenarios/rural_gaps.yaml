# Five villages with a hotspot each and nothing between: an update waits for the next village, or is lost on the way.
traffic:
  source: ../maps/rural/rural.sumocfg
  demand:
    vehicles_per_hour: 1400
    pedestrians_per_hour: 2500
    mix: {car: 0.7, bus: 0.1, truck: 0.2}
fleet:
  size: 40
network:
  preset: rural
  cell: off
  rsu:
    preset: wifi
    sites: {poi_type: village}
train:
  charged_imgsz: 640
federation:
  mode: async
  clients_per_round: 8
  deadline_s: 150
  period_s: 120
