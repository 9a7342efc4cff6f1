# Study A, main table: three detectors and four methods on nuScenes.
base: _a.yaml
data:
  classes: {drop: [human.pedestrian.wheelchair, vehicle.emergency.*]}   # nuScenes has no boxes of the ego vehicle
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
    - {where: {variant: centralized, model.name: yolov5x6u}, map50: 0.532}
    - {where: {variant: centralized, model.name: yolov8x}, map50: 0.563}
    - {where: {variant: centralized, model.name: yolo11x}, map50: 0.559}
    - {where: {variant: fedavg, model.name: yolov5x6u}, map50: 0.573}
    - {where: {variant: fedavg, model.name: yolov8x}, map50: 0.606}
    - {where: {variant: fedavg, model.name: yolo11x}, map50: 0.594}
    - {where: {variant: fedprox, model.name: yolov5x6u}, map50: 0.577}
    - {where: {variant: fedprox, model.name: yolov8x}, map50: 0.608}
    - {where: {variant: fedprox, model.name: yolo11x}, map50: 0.599}
    - {where: {variant: fedasync, model.name: yolov5x6u}, map50: 0.386}
    - {where: {variant: fedasync, model.name: yolov8x}, map50: 0.418}
    - {where: {variant: fedasync, model.name: yolo11x}, map50: 0.417}
