# A storm crosses downtown after dark and takes sites down with it: data shifts just as the network fails.
traffic:
  source: ../maps/downtown/downtown.sumocfg
fleet:
  size: 40
zones:
  - {light: dusk, weather: overcast}
  - {light: night, start_s: 400}
  - {weather: rain, area: centre, start_s: 400, end_s: 1300}
  - {weather: rain, area: old_town, start_s: 500, end_s: 1300}
  - {weather: snow, area: gardens, start_s: 700}
  - {weather: fog, area: harbour, start_s: 700}
network:
  cell:
    sites: [{name: mast, x_m: 415, y_m: 325}]
  rsu:
    sites:
      - {name: centre, x_m: 130, y_m: 120}
      - {name: harbour, x_m: 540, y_m: 120}
      - {name: old_town, x_m: 130, y_m: 520}
      - {name: gardens, x_m: 540, y_m: 520}
  outages:
    - {site: mast, start_s: 700, end_s: 1300}
    - {site: centre, start_s: 600, end_s: 1300}
    - {site: old_town, start_s: 700, end_s: 1300}
train:
  charged_imgsz: 640
federation:
  clients_per_round: 4
  deadline_s: 60
  period_s: 50
