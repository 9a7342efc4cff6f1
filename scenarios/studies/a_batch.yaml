# Study A: the batch size at 960 px, on KITTI.
base: _a.yaml
train: {imgsz: 960}
sweep:
  grid:
    train.batch: [16, 8, 4]
  forms:
    small: {grid: {train.batch: [16, 8, 4]}}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {train.batch: 16}, map50: 0.905}
    - {where: {train.batch: 8}, map50: 0.895}
    - {where: {train.batch: 4}, map50: 0.889}
