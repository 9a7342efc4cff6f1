# A motorway with only a chain of roadside units: contacts are short, so a transfer often spans several.
traffic:
  source: ../maps/highway/highway.sumocfg
  demand:
    vehicles_per_hour: 5400
    mix: {car: 0.7, bus: 0.08, truck: 0.22}
fleet:
  size: 40
network:
  preset: highway
  cell: off
  rsu:
    sites: {place: along, spacing_m: 1200}
    power_dbm: 13             # 20 mW
  dead_zones:
    - area: tunnel
train:
  charged_imgsz: 640
federation:
  clients_per_round: 4
  deadline_s: 90
  period_s: 60
