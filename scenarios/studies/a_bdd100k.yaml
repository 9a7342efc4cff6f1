# Study A, main table: three detectors and four methods on BDD100K.
base: _a_bdd.yaml
sweep:
  variants:
    centralized: {federation.mode: centralized, train.epochs: 1}
    fedavg: {}
    fedprox: {federation.algorithm: fedprox}
    fedasync: {federation: {mode: async, clients_per_round: 1, selection: round_robin}}   # in turn, as in the paper
  grid:
    model.name: [yolov5x6u, yolov8x, yolo11x]
  forms:
    small: {set: {train.epochs: 3, federation.rounds: 5}}   # as in the paper, federated clients make three times the passes
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: centralized, model.name: yolov5x6u}, map50: 0.589}
    - {where: {variant: centralized, model.name: yolov8x}, map50: 0.614}
    - {where: {variant: centralized, model.name: yolo11x}, map50: 0.602}
    - {where: {variant: fedavg, model.name: yolov5x6u}, map50: 0.593}
    - {where: {variant: fedavg, model.name: yolov8x}, map50: 0.615}
    - {where: {variant: fedavg, model.name: yolo11x}, map50: 0.605}
    - {where: {variant: fedprox, model.name: yolov5x6u}, map50: 0.596}
    - {where: {variant: fedprox, model.name: yolov8x}, map50: 0.615}
    - {where: {variant: fedprox, model.name: yolo11x}, map50: 0.607}
    - {where: {variant: fedasync, model.name: yolov5x6u}, map50: 0.423}
    - {where: {variant: fedasync, model.name: yolov8x}, map50: 0.457}
    - {where: {variant: fedasync, model.name: yolo11x}, map50: 0.441}
