# Study A: 60 clients with disjoint shards, then with five shards each, then 800 clients, on KITTI.
base: _a.yaml
data: {partition: iid}
sweep:
  variants:
    disjoint: {fleet.size: 60}
    overlapping: {fleet.size: 60, data.partition: {window: 5}}
    crowd: {fleet.size: 800}
  forms:
    small:
      set: {data.train.max_images: 192, federation.rounds: 5}
      variants: {disjoint: {fleet.size: 12}, overlapping: {fleet.size: 12}, crowd: {fleet.size: 24}}
    mobile:
      set: {duration_s: 3600, traffic: {demand: {vehicles_per_hour: 12000}}}
  source: Cherukuri, Sha and Huang (arXiv 2509.01868)
  published:
    - {where: {variant: disjoint}, map50: 0.697}
    - {where: {variant: overlapping}, map50: 0.881}
