# A sweep: every built-in method on the reference experiment, each a single step away from sync FedAvg.
# A method whose attempts are longer has a longer deadline.
base: adapt
evaluation:
  every_s: 100
sweep:
  target: 0.58
  metrics: [map50, time_to_target_s, moved_bytes, energy_j, updates, lost_share]
  grid: {seed: [0, 1, 2, 3, 4]}
  forms:
    short:                    # half the time, and a smaller test set
      target: 0.54
      set: {duration_s: 450, evaluation.every_s: 90, data.camera.test_frames: 500}
  variants:
    fedavg: {}
    # Modes
    centralized: {federation.mode: centralized}
    over_selection: {federation.mode: {name: sync, over_selection: 1.5}}
    fedasync: {federation.mode: async}
    fedbuff: {federation.mode: {name: buffered, size: 3}}
    hierarchical: {federation.mode: hierarchical}
    gossip_makers: {federation.mode: {name: gossip, peers: makers}}
    gossip_v2v: {federation.mode: gossip}
    fda: {federation.mode: fda, federation.deadline_s: 42}
    relay: {federation.relay: true}
    # Algorithms
    fedavgm: {federation.algorithm: fedavgm}
    fedprox: {federation.algorithm: fedprox}
    fedadam: {federation.algorithm: fedadam}
    fedyogi: {federation.algorithm: fedyogi}
    fedadagrad: {federation.algorithm: fedadagrad}
    fednova: {federation.algorithm: fednova}
    scaffold: {federation.algorithm: scaffold, federation.deadline_s: 42}
    feddyn: {federation.algorithm: feddyn}
    fedbn: {federation.algorithm: fedbn}
    fedweather: {federation.algorithm: fedweather}
    moon: {federation.algorithm: moon}
    fedpac: {federation.algorithm: fedpac}
    aha: {federation.algorithm: aha, data.server.frames: 32}
    median: {federation.algorithm: median}
    trimmed_mean: {federation.algorithm: trimmed_mean}
    krum:                     # it abandons a round in which fewer than three arrive
      federation.algorithm: {name: krum, faulty: 0}
      federation.clients_per_round: 5
      federation.deadline_s: 30
    norm_clip: {federation.algorithm: norm_clip}
    dpfedavg: {federation.algorithm: dpfedavg}
    contact: {federation.algorithm: contact}
    # Selectors
    round_robin: {federation.selection: round_robin}
    least_recent: {federation.selection: least_recent}
    best_channel: {federation.selection: best_channel}
    contact_time: {federation.selection: contact_time}
    fedcs: {federation.selection: fedcs}
    oort: {federation.selection: oort}
    power_of_choice: {federation.selection: power_of_choice}
    oracle: {federation.selection: oracle}
    # Codecs
    fp16: {federation.codec: fp16}
    int8: {federation.codec: int8}
    qsgd: {federation.codec: qsgd}
    topk: {federation.codec: topk}
    partial: {federation.codec: partial}
    secagg: {federation.codec: secagg}
    # A control for gossip_v2v: a server that gives each update the weight that it has in the mean of 40 peers
    one_fortieth:
      federation.mode: async
      federation.algorithm: {name: fedasync, mixing: 0.025, discount: constant}
