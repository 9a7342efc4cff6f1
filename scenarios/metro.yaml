# Eight square kilometres under 5G, with traffic enough for a thousand connected vehicles: for studies of fleet size.
traffic:
  source: ../maps/metro/metro.sumocfg
  demand:
    vehicles_per_hour: 12000
    pedestrians_per_hour: 7000
    mix: {car: 0.58, bus: 0.1, truck: 0.14, cyclist: 0.18}
fleet:
  size: 1000
network:
  cell: nr
  rsu:
    sites: {place: busiest, spacing_m: 600}
  policy: fastest
train:
  charged_imgsz: 640
federation:
  clients_per_round: 8
  period_s: 60
