# Study A, main table: three detectors and four methods on KITTI.
base: _a.yaml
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
    - {where: {variant: centralized, model.name: yolov5x6u}, map50: 0.784}
    - {where: {variant: centralized, model.name: yolov8x}, map50: 0.816}
    - {where: {variant: centralized, model.name: yolo11x}, map50: 0.776}
    - {where: {variant: fedavg, model.name: yolov5x6u}, map50: 0.829}
    - {where: {variant: fedavg, model.name: yolov8x}, map50: 0.875}
    - {where: {variant: fedavg, model.name: yolo11x}, map50: 0.84}
    - {where: {variant: fedprox, model.name: yolov5x6u}, map50: 0.834}
    - {where: {variant: fedprox, model.name: yolov8x}, map50: 0.879}
    - {where: {variant: fedprox, model.name: yolo11x}, map50: 0.841}
    - {where: {variant: fedasync, model.name: yolov5x6u}, map50: 0.783}
    - {where: {variant: fedasync, model.name: yolov8x}, map50: 0.82}
    - {where: {variant: fedasync, model.name: yolo11x}, map50: 0.801}
