# Study A: the resolution of training, on KITTI.
base: _a.yaml
sweep:
  grid:
    train.imgsz: [320, 640, 960]
  forms:
    small: {grid: {train.imgsz: [96, 192, 288]}}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {train.imgsz: 320}, map50: 0.712}
    - {where: {train.imgsz: 640}, map50: 0.875}
    - {where: {train.imgsz: 960}, map50: 0.902}
