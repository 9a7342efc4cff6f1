# Study A: the largest client trains at a higher or a lower resolution than the others, on KITTI.
base: _a.yaml
sweep:
  variants:
    one_high: {fleet.work: {0: {imgsz: 960}}}
    one_low: {fleet.work: {0: {imgsz: 320}}}
    two_high: {fleet.work: {0: {imgsz: 960}, 1: {imgsz: 960}}}
    two_low: {fleet.work: {0: {imgsz: 320}, 1: {imgsz: 320}}}
  forms:
    small:
      grid: {variant: [one_high, one_low]}
      variants: {one_high: {fleet.work: {0: {imgsz: 288}}}, one_low: {fleet.work: {0: {imgsz: 96}}}}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: one_high}, map50: 0.885}
    - {where: {variant: one_low}, map50: 0.812}
