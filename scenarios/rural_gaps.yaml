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
    power_dbm: 14
    sites: {poi_type: village}
  give_up_s: 60
train:
  charged_imgsz: 1280         # long enough for a vehicle to leave the village
federation:
  mode: async
  clients_per_round: 8
  deadline_s: null
  period_s: 120
