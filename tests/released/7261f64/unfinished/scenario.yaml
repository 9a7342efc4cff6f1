# Every setting of a run, defaults included.
seed: 0
duration_s: 39.0
traffic:
  source: /FOLDER/tracks.csv
  network: null
  shapes: []
  demand:
    vehicles_per_hour: null
    pedestrians_per_hour: null
    profile: steady
    mix:
      car: 0.6
      bus: 0.1
      truck: 0.15
      cyclist: 0.15
  events: []
  hook: null
  live: false
fleet:
  size: 2
  trip_share: null
  devices:
    orin_nano: 0.4
    orin_nx: 0.3
    agx_orin: 0.3
  profiles: {}
  compute_share: 0.5
  energy_budget_j: null
  work: {}
  fit: false
  faults:
    share: 0.0
    kind: labels
    strength: 1.0
network:
  preset: urban
  cell:
    latency_s: 0.025
    startup_s: 0.2
    send_w: 3.0
    receive_w: 1.5
    enabled: true
    sites:
      place: grid
      count: null
      spacing_m: 500.0
      at: null
      file: null
      poi_type: null
    propagation: uma
    height_m: 25.0
    carrier_ghz: 1.8
    antenna_gain_db: 16.0
    backhaul_mbps: null
    preset: lte
    blocks: 100
    block_hz: 180000.0
    down_share: 1.0
    up_share: 1.0
    down_cap_bps_hz: 4.4
    up_cap_bps_hz: 2.0
    site_power_dbm: 46.0
    vehicle_power_dbm: 23.0
    site_noise_figure_db: 5.0
    vehicle_noise_figure_db: 7.0
    combining_gain_db: 4.0
    power_control_dbm: -86.0
    power_control_slope: 0.8
    up_noise_rise_db: 6.0
    base_load: 0.21
    load_per_vehicle: 0.003
    max_load: 0.95
    slice_share: 0.0
    hysteresis_db: 3.0
    handover_s: 0.05
  rsu:
    latency_s: 0.005
    startup_s: 0.02
    send_w: 2.0
    receive_w: 1.0
    enabled: true
    sites:
      place: busiest
      count: null
      spacing_m: 300.0
      at: null
      file: null
      poi_type: null
    propagation: umi
    height_m: 10.0
    carrier_ghz: 5.89
    antenna_gain_db: 6.0
    backhaul_mbps: null
    power_dbm: 23.0
    noise_figure_db: 9.0
    margin_db: 6.0
    beacon_hz: 10.0
    beacon_bytes: 300
    max_beacon_share: 0.8
    preset: 802.11p
    association_s: 0.1
    hysteresis_db: 6.0
    join_margin_db: 10.0
  v2v:
    latency_s: 0.005
    startup_s: 0.02
    send_w: 2.0
    receive_w: 1.0
    power_dbm: 23.0
    noise_figure_db: 9.0
    margin_db: 6.0
    beacon_hz: 10.0
    beacon_bytes: 300
    max_beacon_share: 0.8
    propagation: urban
    carrier_ghz: 5.89
    antenna_gain_db: 6.0
    range_m: 300.0
  measured: null
  policy: rsu_first
  line_of_sight: auto
  shadowing: true
  on_outage: resume
  give_up_s: 120.0
  when_parked: false
  server_mbps: null
  dead_zones: []
  outages: []
data:
  source: /FOLDER/dataset/data.yaml
  classes:
    merge: {}
    keep: null
    drop: null
    ignore: null
  train:
    where: {}
    max_images: null
  test:
    where: {}
    max_images: null
    share: null
    split: null
  server: null
  partition: iid
  camera:
    fov_deg: 56.0
    aspect: 3.0
    spacing_m: 8.0
    standing_period_s: 10.0
    frames_kept: 512
    keep: newest
    test_frames: 400
zones: null
model:
  name: yolov8n
  weights: null
  freeze: 0
  box_gain: 7.5
  cls_gain: 1.5
  dfl_gain: 1.5
train:
  epochs: 1
  batch: 4
  imgsz: 64
  charged_imgsz: null
  charged_square: false
  max_images: 4
  min_images: null
  pick: random
  optimizer: muon
  lr0: 0.008
  lrf: 0.05
  momentum: 0.9
  clip_norm: 10.0
  weight_decay: 0.0005
  scale: 0.2
  translate: 0.04
  fliplr: 0.5
  colour: 0.3
  precision: auto
  threads: 1
federation:
  mode:
    name: sync
    quorum: 1
    over_selection: 1.0
  algorithm: fedavg
  selection: random
  codec: fp32
  download: fp32
  relay: false
  rounds: null
  clients_per_round: null
  deadline_s: 12.0
  period_s: 15.0
  max_staleness: null
  candidates: reachable
  server_device: a100
  absences: []
  dropout: 0.0
evaluation:
  every_s: null
  stop_map50: null
semi: null
control: none
