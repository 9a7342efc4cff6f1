# A sweep: the time that `contact` and its tuned baselines need to adapt a detector, on rural_gaps or with --form highway.
# All have as many vehicles at work at once, jobs of up to 64 images, fp16 downloads and int8 uploads.
base: rural_gaps
duration_s: 900
zones:
  - {weather: rain, light: night}
  - {area: birch, weather: fog, light: dusk}
  - {area: dell, weather: snow, light: dusk}
data:
  camera: {test_frames: 300}
model:
  name: yolov8p
  pretrain: {frames: 2400, epochs: 8, where: {light: day, weather: clear}}
train:
  charged_model: yolov8n
  lr0: 0.005
  max_images: 64
federation:
  download: fp16
  period_s: 0                 # every method goes as fast as its links allow
evaluation:
  every_s: 25
sweep:
  target: 0.43
  grid: {seed: [0, 1, 2, 3, 4]}
  variants:                   # `rounds` ends each at about 64 updates
    async:
      federation.selection: fedcs
      federation.deadline_s: 60
      federation.codec: int8
      federation.rounds: 64
    sync:
      federation.mode: sync
      federation.selection: {name: contact_time, margin: 1}
      federation.deadline_s: 15
      federation.codec: int8
      federation.rounds: 44
    contact:
      federation.mode: {name: buffered, size: 2}
      federation.algorithm: contact
      federation.selection: {name: contact, margin: 1.1, crowding: 0.5, sparse: false}
      federation.rounds: 32
    contact_fedasync:         # its selector alone, under the server rule of `async`
      federation.selection: {name: contact, margin: 1.1, crowding: 0.5, sparse: false}
      federation.rounds: 64
    oracle:
      federation.mode: {name: buffered, size: 2}
      federation.algorithm: contact
      federation.selection: {name: contact_oracle, margin: 1.1, crowding: 0.5, sparse: false}
      federation.rounds: 32
    oracle_fedasync:
      federation.selection: {name: contact_oracle, margin: 1.1, crowding: 0.5, sparse: false}
      federation.rounds: 64
  forms:
    highway:                  # the traffic, radio and vehicles of `highway`
      target: 0.55
      set:
        traffic.source: highway
        traffic.demand: {vehicles_per_hour: 5400, pedestrians_per_hour: null, mix: {car: 0.7, bus: 0.08, truck: 0.22}}
        zones: [{weather: rain, light: night}, {area: east, weather: fog, light: dusk}]
        network.preset: highway
        network.give_up_s: 120
        network.rsu: {preset: 802.11p, sites: {place: along, spacing_m: 1200}, power_dbm: 13}
        network.dead_zones: [{area: tunnel}]
        train.charged_imgsz: 640
        federation.clients_per_round: 4
        federation.deadline_s: 90
      variants:
        async: {federation.selection: {name: contact_time, margin: 1}, federation.deadline_s: 90}
        sync: {federation.deadline_s: 30}
