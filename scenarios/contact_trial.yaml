# A sweep: `contact` and its baselines on a short urban_rush, two settings each. tools/compare_contact.py runs the trial.
base: urban_rush
format_version: 1             # the defaults with which its table in the manual was measured
duration_s: 600
zones: []                     # a clear day, so that a run which stops early is scored on what it could have seen
data:
  camera: {test_frames: 100}
train:
  max_images: 64
  imgsz: 128
federation:
  clients_per_round: 4
  deadline_s: 40
  period_s: 0                 # every method goes as fast as its links allow
evaluation:
  every_s: 40
sweep:
  variants:
    fedavg: {}
    fedavg_long_jobs: {train.max_images: 128}
    fedasync: {federation.mode: async}
    fedasync_long_jobs: {federation.mode: async, train.max_images: 128}
    fedbuff: {federation.mode: {name: buffered, size: 2}}
    fedbuff_long_jobs: {federation.mode: {name: buffered, size: 2}, train.max_images: 128}
    contact: {federation.algorithm: contact, federation.selection: {name: contact, cycle_s: 5}}
    contact_long_jobs: {federation.algorithm: contact, federation.mode: {name: buffered, size: 2}, train.max_images: 128}
  forms:
    highway:                  # the same on the motorway, which needs longer for as many updates
      set:
        duration_s: 1200
        evaluation.every_s: 80
        traffic.source: highway
        traffic.demand: {vehicles_per_hour: 5400, mix: {car: 0.7, bus: 0.08, truck: 0.22}}
        network:
          preset: highway
          cell: "off"
          rsu: {sites: {place: along, spacing_m: 1200}, power_dbm: 13}
          dead_zones: [{area: tunnel}]
        federation.deadline_s: 90
