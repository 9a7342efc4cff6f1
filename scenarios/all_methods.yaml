# A quick sweep: built-in methods on one short scenario and one seed, untuned. For a ranking, use the sweep `benchmark`.
base: urban_rush
format_version: 1             # the defaults of release 0.1.0
duration_s: 800
zones: []
data:
  server: {frames: 16}        # only `aha` uses them
  camera: {test_frames: 150}
train: {max_images: 64, imgsz: 128}
federation: {clients_per_round: 4, deadline_s: 40, period_s: 40}
evaluation: {every_s: 800}
sweep:
  variants:
    fedavg: {}
    fedavgm: {federation.algorithm: fedavgm}
    fedprox: {federation.algorithm: fedprox}
    fedavg_sgd: {train.optimizer: sgd}   # for the next three, which assume SGD
    fednova: {federation.algorithm: fednova}
    scaffold: {federation.algorithm: scaffold}
    feddyn: {federation.algorithm: feddyn}
    fedadam: {federation.algorithm: fedadam}
    fedyogi: {federation.algorithm: fedyogi}
    fedadagrad: {federation.algorithm: fedadagrad}
    fedbn: {federation.algorithm: fedbn}
    moon: {federation.algorithm: moon}
    fedpac: {federation.algorithm: fedpac}
    median: {federation.algorithm: median}
    aha: {federation.algorithm: aha}
    dpfedavg: {federation.algorithm: dpfedavg}
    contact: {federation.algorithm: contact}
    trimmed_mean: {federation.algorithm: {name: trimmed_mean, trim: 0.25}}
    krum: {federation.algorithm: {name: krum, faulty: 0}}
    fedasync: {federation.mode: async}
    fedbuff: {federation.mode: {name: buffered, size: 4}}
    over_selection: {federation.mode: {name: sync, over_selection: 1.5}}
    hierarchical: {federation.mode: hierarchical}
    gossip_makers: {federation.mode: {name: gossip, peers: makers}}
    gossip_v2v: {federation.mode: gossip}
    fda: {federation.mode: {name: fda, most_checks: 3}}
    relay: {federation.relay: true}
    round_robin: {federation.selection: round_robin}
    least_recent: {federation.selection: least_recent}
    best_channel: {federation.selection: best_channel}
    contact_time: {federation.selection: contact_time}
    fedcs: {federation.selection: fedcs}
    oort: {federation.selection: oort}
    power_of_choice: {federation.selection: power_of_choice}
    oracle: {federation.selection: oracle}
    fp16: {federation.codec: fp16}
    int8: {federation.codec: int8}
    qsgd: {federation.codec: qsgd}
    topk: {federation.codec: topk}
    partial: {federation.codec: partial}
    secagg: {federation.codec: secagg}
